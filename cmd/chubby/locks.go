package main

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"chubby/client"
)

func init() { register(newLocksCommand) }

type lockResult struct {
	Path        string          `json:"path"`
	Holders     []requestResult `json:"holders"`
	Waiters     []requestResult `json:"waiters"`
	HolderCount int             `json:"holder_count"`
	WaiterCount int             `json:"waiter_count"`
	Delayed     bool            `json:"delayed"`
}

func lockResultOf(l client.LockInfo) lockResult {
	return lockResult{l.Path, convert(l.Holders, requestResultOf), convert(l.Waiters, requestResultOf), l.HolderCount, l.WaiterCount, l.Delayed}
}

func newLocksCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "locks [PATH]",
		GroupID: groupLocks,
		Short:   "Show who holds what, since when, and who waits",
		Long:    "Show the locks in use at or under a path, with the first few holders and waiters of each.",
		Example: `  chubby locks
  chubby locks --json /jobs`,
		Args:              arguments(0, 1),
		ValidArgsFunction: completeLockPath,
	}
	cmd.RunE = onPath(func(ctx context.Context, s *client.Session, path string) error {
		locks, err := s.Locks(ctx, path)
		if err != nil {
			return err
		}
		return show(cmd, convert(locks, lockResultOf), func(t *table) {
			t.heading("PATH", "STATE", "MODE", "PRINCIPAL", "HOST", "PID", "FOR", "NOTE")
			for _, l := range locks {
				addRequestRows(t, l.Path, "held", l.Holders, l.HolderCount)
				if l.Delayed {
					t.row(l.Path, "delayed", "", "", "", "", "", "")
				}
				addRequestRows(t, l.Path, "waiting", l.Waiters, l.WaiterCount)
			}
		})
	})
	return jsonFlag(cmd)
}

func addRequestRows(t *table, path, state string, first []client.Request, total int) {
	for _, r := range first {
		t.row(path, state, lockMode(r), r.Principal, r.Host, r.PID, age(r.Since), string(r.Note))
	}
	if total > len(first) {
		t.row(path, state, "", fmt.Sprintf("(%d more)", total-len(first)), "", "", "", "")
	}
}
