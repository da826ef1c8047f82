package main

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"chubby/client"
	"chubby/internal/wire"
)

func init() { register(newUnlockCommand) }

func newUnlockCommand() *cobra.Command {
	var force bool
	cmd := &cobra.Command{
		Use:     "unlock --force PATH",
		GroupID: groupLocks,
		Short:   "Take a lock from its holders",
		Long: `Take a lock from its holders. This needs a place on the path's admin list.

The next waiter gets the lock once the holders have let go, or their leases have run out.`,
		Example:           "  chubby unlock --force /jobs/report",
		Args:              arguments(1, 1),
		ValidArgsFunction: completeLockPath,
		PreRunE: func(*cobra.Command, []string) error {
			if !force {
				return errors.New("a lock is freed when its holder exits; add --force to take it from one that is running")
			}
			return nil
		},
		RunE: onPath(func(ctx context.Context, s *client.Session, path string) error {
			holds, err := s.ForceRelease(ctx, path)
			if err != nil {
				return err
			}
			if holds == 0 {
				return wire.Errorf(wire.Code_NOT_FOUND, "nobody holds %s", path)
			}
			notef("took %s from %s", path, count(holds, "holder"))
			return nil
		}),
	}
	cmd.Flags().BoolVarP(&force, "force", "f", false, "confirm that the holders are to lose it")
	return cmd
}
