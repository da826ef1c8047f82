package main

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"chubby/client"
	"chubby/internal/shape"
	"chubby/internal/wire"
)

func init() { register(newStatusCommand) }

func newStatusCommand() *cobra.Command {
	var wait, healthy bool
	cmd := &cobra.Command{
		Use:     "status",
		GroupID: groupCell,
		Short:   "Show the cell's health and its members",
		Long: `Show the cell's health and its members. Without a quorum, show what one member knows and exit 69.

--healthy is the gate before the next member is stopped. It exits 1, and says why, unless every replica
is up, current and in its place, none differs from the others, and the cell grants locks. Agents do not count.
If the master runs with --expect, that many replicas must have joined.`,
		Example: `  chubby status
  chubby status --wait --timeout 30s --json
  chubby status --wait --healthy && ssh db2 sudo chubby service restart`,
		Args: arguments(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			patience := time.Duration(0)
			if wait {
				patience = time.Minute
				if cmd.Flags().Changed("timeout") {
					patience = callTimeout()
				}
			}
			status, err := awaitStatus(cmd.Context(), patience, func(s *client.CellStatus) bool { return !healthy || len(shape.Problems(s)) == 0 })
			if err != nil {
				return err
			}
			err = show(cmd, shape.StatusOf(status), func(t *table) { fillStatus(t, status) })
			if err == nil && !status.Quorum {
				return exitStatus(exitUnreachable)
			}
			if found := shape.Problems(status); err == nil && healthy && len(found) > 0 {
				return fmt.Errorf("the cell is not healthy: %s", strings.Join(found, "; "))
			}
			return err
		},
	}
	cmd.Flags().BoolVar(&healthy, "healthy", false, "exit 1 unless every replica is up and current; with --wait, wait for that too")
	cmd.Flags().BoolVar(&wait, "wait", false, "wait until there is a quorum, for a minute or for --timeout")
	return jsonFlag(cmd)
}

// awaitQuorum asks for the status until it shows a quorum or patience runs out, and at least once.
func awaitQuorum(ctx context.Context, patience time.Duration) (*client.CellStatus, error) {
	return awaitStatus(ctx, patience, func(*client.CellStatus) bool { return true })
}

// awaitStatus is awaitQuorum that also waits until the status is as wanted.
func awaitStatus(ctx context.Context, patience time.Duration, wanted func(*client.CellStatus) bool) (*client.CellStatus, error) {
	for giveUp := time.Now().Add(patience); ; time.Sleep(50 * time.Millisecond) {
		options := clientOptions()
		if patience > 0 {
			options.Timeout = min(callTimeout(), max(time.Until(giveUp), time.Second)) // the last try, too, gets time for an answer
		}
		status, err := client.Status(ctx, options)
		mayPass := err == nil && (!status.Quorum || !wanted(status)) || wire.CodeOf(err) == wire.Code_UNAVAILABLE || wire.CodeOf(err) == wire.Code_TIMEOUT
		if !mayPass || !time.Now().Before(giveUp) {
			return status, err
		}
	}
}

func fillStatus(t *table, s *client.CellStatus) {
	t.row(fmt.Sprintf("Cell %s %s.", s.CellId, health(s)))
	if s.Quorum {
		t.row(describeContents(s))
	} else {
		adviseOnQuorum(t, s)
	}
	describeVersion(t, s)
	if s.Quorum && !slices.ContainsFunc(s.Members, func(m *wire.MemberStatus) bool { return m.Version != 0 }) {
		t.row("A member of version 1 has answered, and cannot tell which of them are done; ask on an upgraded one.")
	}
	if differing := s.Verification.Differing(); len(differing) > 0 {
		t.row(fmt.Sprintf("When the replicas last compared their states, these differed: %s. Run 'chubby verify'.", strings.Join(differing, ", ")))
	}
	if s.LastBackupUnixMs != 0 {
		t.row(fmt.Sprintf("The last backup was saved %s ago.", age(time.UnixMilli(s.LastBackupUnixMs))))
	}
	if s.Frozen {
		t.row("It was restored, and grants no lock until the old leases have run out.")
	}
	t.row()
	fillMembers(t, s)
}

func describeContents(s *client.CellStatus) string {
	text := fmt.Sprintf("The master is %s. %s, %s, %s; %s stored of %s", s.Master,
		count(int(s.Sessions), "session"), count(int(s.Locks), "lock"), count(int(s.Nodes), "node"), byteSize(s.StoredBytes), byteSize(s.QuotaBytes))
	if s.SessionBytes == 0 { // a master of version 1 does not count them
		return text + "."
	}
	return fmt.Sprintf("%s, and %s for sessions and locks.", text, byteSize(s.SessionBytes))
}

// adviseOnQuorum says how to get a quorum back, with the ways that lose nothing first.
func adviseOnQuorum(t *table, s *client.CellStatus) {
	var down, catchingUp []string
	for _, m := range s.Members {
		switch {
		case m.Role != "voter":
		case !m.Alive:
			down = append(down, m.Name)
		case m.CatchingUp:
			catchingUp = append(catchingUp, m.Name)
		}
	}
	t.row(fmt.Sprintf("This is the view from %s.", s.AnsweredBy))
	if len(down) > 0 {
		t.row(fmt.Sprintf("Start the voters that are down, or mend the network to them: %s.", strings.Join(down, ", ")))
	}
	if len(catchingUp) > 0 {
		t.row(fmt.Sprintf("These run on an old or copied data folder, and cannot vote until the others have a quorum: %s. If the newer volume still exists, put it back.",
			strings.Join(catchingUp, ", ")))
	}
	if len(down)+len(catchingUp) == 0 {
		t.row("No voter is known to be down. If they elect no master within seconds, check that they reach each other, and read their logs.")
		return
	}
	t.row("If too many are lost for good or quarantined, stop every member and run 'chubby recover' on a replica that is not catching up.")
}

func describeVersion(t *table, s *client.CellStatus) {
	if !shape.VersionIsKnown(s) {
		t.row("The cell's version cannot be told without a quorum.")
		return
	}
	var awaited []string
	for _, m := range s.Members {
		if m.Role != "agent" && (m.Version <= shape.CellVersion(s) || !m.Alive) {
			awaited = append(awaited, m.Name)
		}
	}
	if shape.CellVersion(s) >= wire.NewestCellVersion || len(awaited) == 0 {
		t.row(fmt.Sprintf("The cell's version is %d.", shape.CellVersion(s)))
		return
	}
	t.row(fmt.Sprintf("The cell's version is %d. It will rise once these are upgraded and running: %s.", shape.CellVersion(s), strings.Join(awaited, ", ")))
	t.row("Removing them raises it too. After that no replica can go back to the old build.")
}

func health(s *client.CellStatus) string {
	switch {
	case !s.Quorum:
		return "has no quorum, and serves nothing"
	case s.SpareFailures <= 0:
		return "is serving, but cannot take the failure of any more voters"
	}
	return "is serving, and can take the failure of " + count(int(s.SpareFailures), "more voter")
}
