package main

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"chubby/client"
	"chubby/internal/shape"
)

func init() { register(newLocksCommand) }

func newLocksCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "locks [PATH]",
		GroupID: groupLocks,
		Short:   "Show who holds what, since when, and who waits",
		Long:    "Show the locks in use at or under a path, with the first few holders and waiters of each.\nThose that you may not read are left out. Without a path, this works also where the root is closed to you.",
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
		return show(cmd, shape.List(locks, shape.LockOf), func(t *table) {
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
