package main

import (
	"context"
	"os"
	"time"

	"github.com/spf13/cobra"

	"chubby/client"
	"chubby/internal/mirror"
)

func init() { register(newSyncCommand) }

func newSyncCommand() *cobra.Command {
	var job mirror.Sync
	var once bool
	var hookTimeout time.Duration
	cmd := &cobra.Command{
		Use:     "sync PATH DIR",
		GroupID: groupFiles,
		Short:   "Keep a folder equal to a directory",
		Long: `Keep a folder equal to a directory, until told to stop. The folder goes from one whole version to the
next, and keeps the last good one through an outage. Files that this command did not make are left alone.

--check runs before a version goes live, and --exec after, also at the start. Both find the version in
CHUBBY_DIR, and are tried again if they fail. A directory that does not exist counts as empty, except
with --once.`,
		Example: `  chubby sync /app/tls /etc/app/tls --exec 'systemctl reload app'
  chubby sync /app/config ./config --once --check 'app --test "$CHUBBY_DIR/app.toml"'`,
		Args:              arguments(2, 2),
		ValidArgsFunction: completePathThenFolder,
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			if job.Path, err = pathBesideFolder(cmd, args[0], args[1]); err != nil {
				return err
			} else if err := exportPath(job.Path); err != nil {
				return err
			}
			if job.Folder, err = mirror.Open(args[1]); err != nil {
				return err
			}
			defer job.Folder.Close()
			events := newJournal(cmd, job.Path)
			defer events.Flush()
			job.Report, job.Check.Timeout, job.Exec.Timeout = events.report, hookTimeout, hookTimeout
			if once {
				if !wantsJSON(cmd) && !isTerminal(os.Stderr) { // under cron, any output becomes mail
					job.Report = func(string, string) {}
				}
				return withSession(job.Once)
			}
			return stoppedCleanly(withClient(clientOptions(), func(ctx context.Context, c *client.Client) error {
				follower, err := onceReachable(ctx, func() (*client.TreeFollower, error) { return c.FollowTree(ctx, job.Path) })
				if err != nil {
					return err
				}
				go tellOfOutages(ctx, job.Path, follower.Stale, events.report)
				return job.Follow(ctx, follower)
			}))
		},
	}
	hookFlag(cmd, &job.Check, "check", "a `LINE` for the shell that exits with 0 if the version in $CHUBBY_DIR may go live")
	hookFlag(cmd, &job.Exec, "exec", "a `LINE` to run when a version has gone live")
	durationFlag(cmd, &hookTimeout, "hook-timeout", defaultHookTimeout, "a line that takes longer is killed, and has failed")
	cmd.Flags().BoolVar(&once, "once", false, "exit after one version")
	return jsonFlag(cmd)
}
