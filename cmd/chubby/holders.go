package main

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strconv"

	"github.com/spf13/cobra"

	"chubby/client"
	"chubby/internal/shape"
	"chubby/internal/wire"
)

func init() { register(newHoldersCommand) }

func newHoldersCommand() *cobra.Command {
	var waiters, standing, follow bool
	cmd := &cobra.Command{
		Use:     "holders PATH",
		GroupID: groupLocks,
		Short:   "Show who holds a lock",
		Long: `Show who holds a lock, or who waits for it, in order. The exit code is 0 also if nobody does.

After 'unlock --force', a holder stays in the list, marked as forced, until it has let go or its
lease has run out. To find a primary, leave such holders out with --standing.`,
		Example: `  chubby holders /db/primary
  chubby holders --follow /db/primary
  chubby holders --standing --json /db/primary | jq -r '.[].note'`,
		Args:              arguments(1, 1),
		ValidArgsFunction: completeLockPath,
	}
	listOnce := onPath(func(ctx context.Context, s *client.Session, path string) error {
		list := s.Holders
		if waiters {
			list = s.Waiters
		}
		requests, err := list(ctx, path)
		if err != nil {
			return err
		}
		if standing {
			requests = slices.DeleteFunc(requests, func(r client.Request) bool { return r.Broken })
		}
		return showRequests(cmd, requests, waiters)
	})
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if !follow {
			return listOnce(cmd, args)
		} else if waiters {
			return usagef("--follow shows the holders; drop it or --waiters")
		}
		path, invalid := wire.CleanPath(args[0])
		if invalid != nil {
			return invalid
		}
		return withClient(clientOptions(), func(ctx context.Context, c *client.Client) error { return followHolders(ctx, cmd, c, path) })
	}
	cmd.Flags().BoolVarP(&follow, "follow", "f", false, "show the standing holders now and after each change; in JSON, one list a line")
	cmd.Flags().BoolVar(&waiters, "waiters", false, "show the queue instead")
	cmd.Flags().BoolVar(&standing, "standing", false, "leave out holders from whom the lock was taken by force")
	return jsonFlag(cmd)
}

func showRequests(cmd *cobra.Command, requests []client.Request, waiters bool) error {
	return show(cmd, shape.List(requests, shape.RequestOf), func(t *table) {
		t.heading("TOKEN", "MODE", "PRINCIPAL", "HOST", "PID", "SESSION", "FOR", "NOTE")
		for _, r := range requests {
			token := ""
			if !waiters {
				token = strconv.FormatUint(r.Token, 10)
			}
			t.row(token, lockMode(r), r.Principal, r.Host, r.PID, r.Session, age(r.Since), string(r.Note))
		}
	})
}

func followHolders(ctx context.Context, cmd *cobra.Command, c *client.Client, path string) error {
	follower, err := onceReachable(ctx, func() (*client.LockFollower, error) { return c.FollowLock(ctx, path) })
	if err != nil {
		return err
	}
	go tellOfOutages(ctx, path, follower.Stale, newTextJournal().report)
	for lock := follower.Get(); err == nil; {
		switch {
		case wantsJSON(cmd):
			err = json.NewEncoder(os.Stdout).Encode(shape.List(lock.Holders, shape.RequestOf))
		case len(lock.Holders) == 0:
			_, err = fmt.Println("nobody holds", escape(path))
		default:
			err = showRequests(cmd, lock.Holders, false)
		}
		if err == nil {
			lock, err = follower.Next(ctx)
		}
	}
	return err
}

func lockMode(r client.Request) string {
	mode := "exclusive"
	if r.Limit > 0 {
		mode = "limit=" + strconv.Itoa(r.Limit)
	} else if r.Shared {
		mode = "shared"
	}
	if r.Broken {
		mode += ",forced"
	}
	return mode
}
