package main

import (
	"context"
	"strings"

	"github.com/spf13/cobra"

	"chubby/client"
	"chubby/internal/shape"
	"chubby/internal/wire"
)

type transferResult struct {
	Master   string `json:"master"`
	Previous string `json:"previous"`
}

func newTransferCommand() *cobra.Command {
	return jsonFlag(&cobra.Command{
		Use:   "transfer [NAME]",
		Short: "Make another voter the master",
		Long: `Make the named voter the master, or else the most current of the others. Sessions and locks last, and
calls wait for some milliseconds. It is refused, and nothing changes, if that voter is down or behind.

A master that is stopped hands over by itself. Use this to move the master off a host that keeps running.`,
		Example: "  chubby members transfer\n  chubby members transfer db2",
		Args:    arguments(0, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			name := strings.TrimSpace(strings.Join(args, ""))
			if len(args) > 0 && name == "" {
				return usagef("the argument is empty; usage: %s", cmd.UseLine())
			}
			return withSession(func(ctx context.Context, s *client.Session) error {
				status, err := awaitQuorum(ctx, callTimeout())
				if err == nil && name == "" {
					name, err = bestSuccessor(status)
				}
				if err == nil {
					err = s.TransferMaster(ctx, name)
				}
				if err != nil {
					return err
				}
				return show(cmd, transferResult{name, status.Master}, func(t *table) { t.row("The master is " + name + ".") })
			})
		},
	})
}

func bestSuccessor(status *client.CellStatus) (string, error) {
	if !status.Quorum {
		return "", wire.Errorf(wire.Code_UNAVAILABLE, "the cell has no quorum; see chubby status")
	}
	var best *wire.MemberStatus
	for _, m := range status.Members {
		if m.Role == "voter" && m.Name != status.Master && shape.ReplicaProblem(m) == "" && (best == nil || *m.LagEntries < *best.LagEntries) {
			best = m
		}
	}
	if best == nil {
		return "", wire.Errorf(wire.Code_CONFLICT, "no other voter is up and current, so %s stays the master; see chubby members", status.Master)
	}
	return best.Name, nil
}
