package main

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"chubby/client"
	"chubby/internal/wire"
)

func init() { register(newStatusCommand) }

type statusResult struct {
	CellID        string         `json:"cell_id"`
	Quorum        bool           `json:"quorum"`
	Master        *string        `json:"master"`
	Term          uint64         `json:"term"`
	AnsweredBy    string         `json:"answered_by"`
	SpareFailures int32          `json:"spare_failures"`
	Members       []memberResult `json:"members"`
	Sessions      uint64         `json:"sessions"`
	Nodes         uint64         `json:"nodes"`
	Locks         uint64         `json:"locks"`
	StoredBytes   uint64         `json:"stored_bytes"`
	QuotaBytes    uint64         `json:"quota_bytes"`
	SessionBytes  uint64         `json:"session_bytes"`
	Version       uint32         `json:"version"`
	Verification  *verifyResult  `json:"verification"`
	Frozen        bool           `json:"frozen"`
	CAFingerprint string         `json:"ca_fingerprint"`
}

func statusResultOf(s *client.CellStatus) statusResult {
	result := statusResult{
		CellID: s.CellId, Quorum: s.Quorum, Term: s.Term, AnsweredBy: s.AnsweredBy, SpareFailures: s.SpareFailures,
		Members: convert(s.Members, memberResultOf), Sessions: s.Sessions, Nodes: s.Nodes, Locks: s.Locks,
		StoredBytes: s.StoredBytes, QuotaBytes: s.QuotaBytes, Frozen: s.Frozen, CAFingerprint: s.CaFingerprint,
		SessionBytes: s.SessionBytes, Version: cellVersion(s), Verification: verifyResultOf(s.Verification),
	}
	if s.Master != "" {
		result.Master = &s.Master
	}
	return result
}

func newStatusCommand() *cobra.Command {
	var wait bool
	cmd := &cobra.Command{
		Use:     "status",
		GroupID: groupCell,
		Short:   "Show the cell's health and its members",
		Long:    "Show the cell's health and its members. Without a quorum, show what one member knows and exit 69.",
		Example: `  chubby status
  chubby status --wait --timeout 30s --json`,
		Args: arguments(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			patience := time.Duration(0)
			if wait {
				patience = time.Minute
				if cmd.Flags().Changed("timeout") {
					patience = callTimeout()
				}
			}
			status, err := awaitQuorum(cmd.Context(), patience)
			if err != nil {
				return err
			}
			err = show(cmd, statusResultOf(status), func(t *table) { fillStatus(t, status) })
			if err == nil && !status.Quorum {
				return exitStatus(exitUnreachable)
			}
			return err
		},
	}
	cmd.Flags().BoolVar(&wait, "wait", false, "wait until there is a quorum, for a minute or for --timeout")
	return jsonFlag(cmd)
}

// awaitQuorum asks for the status until it shows a quorum or patience runs out, and at least once.
func awaitQuorum(ctx context.Context, patience time.Duration) (*client.CellStatus, error) {
	for giveUp := time.Now().Add(patience); ; time.Sleep(50 * time.Millisecond) {
		status, err := client.Status(ctx, clientOptions())
		mayPass := err == nil && !status.Quorum || wire.CodeOf(err) == wire.Code_UNAVAILABLE || wire.CodeOf(err) == wire.Code_TIMEOUT
		if !mayPass || !time.Now().Before(giveUp) {
			return status, err
		}
	}
}

func fillStatus(t *table, s *client.CellStatus) {
	t.row(fmt.Sprintf("Cell %s %s.", s.CellId, health(s)))
	if s.Quorum {
		t.row(fmt.Sprintf("The master is %s. %s, %s, %s; %s stored of %s, and %s for sessions and locks.", s.Master,
			count(int(s.Sessions), "session"), count(int(s.Locks), "lock"), count(int(s.Nodes), "node"), byteSize(s.StoredBytes), byteSize(s.QuotaBytes), byteSize(s.SessionBytes)))
	} else {
		t.row(fmt.Sprintf("Start the voters that are down; if most are lost for good, see 'chubby recover'. This is the view from %s.", s.AnsweredBy))
	}
	t.row(describeVersion(s))
	if s.Quorum && !slices.ContainsFunc(s.Members, func(m *wire.MemberStatus) bool { return m.Version != 0 }) {
		t.row("A member of version 1 has answered, and cannot tell which of them are done; ask on an upgraded one.")
	}
	if differing := s.Verification.Differing(); len(differing) > 0 {
		t.row(fmt.Sprintf("When the replicas last compared their states, these differed: %s. Run 'chubby verify'.", strings.Join(differing, ", ")))
	}
	if s.Frozen {
		t.row("It was restored, and grants no lock until the old leases have run out.")
	}
	t.row()
	fillMembers(t, s)
}

// cellVersion returns the cell's version. A member of version 1 leaves it out of the status.
func cellVersion(s *client.CellStatus) uint32 { return max(s.Version, wire.CellVersion1) }

func describeVersion(s *client.CellStatus) string {
	var awaited []string
	for _, m := range s.Members {
		if m.Role != "agent" && (m.Version <= cellVersion(s) || !m.Alive) {
			awaited = append(awaited, m.Name)
		}
	}
	if cellVersion(s) >= wire.NewestCellVersion || len(awaited) == 0 || !s.Quorum {
		return fmt.Sprintf("The cell's version is %d.", cellVersion(s))
	}
	return fmt.Sprintf("The cell's version is %d. It will rise once these are upgraded and running: %s.", cellVersion(s), strings.Join(awaited, ", "))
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
