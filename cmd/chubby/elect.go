package main

import (
	"cmp"
	"context"
	"errors"
	"os"
	"time"

	"github.com/spf13/cobra"

	"chubby/client"
	"chubby/internal/elect"
	"chubby/internal/proctree"
	"chubby/internal/wire"
)

func init() { register(newElectCommand) }

// electJob is one `chubby elect`, as its command line describes it.
type electJob struct {
	elect.Candidate
	note               string
	lease, hookTimeout time.Duration
}

func newElectCommand() *cobra.Command {
	j := new(electJob)
	cmd := &cobra.Command{
		Use:     "elect PATH --on-elected LINE --on-deposed LINE",
		GroupID: groupLocks,
		Short:   "Make a program that is already running a candidate for leader",
		Long: `Make a program that is already running a candidate for the lock at PATH, until told to stop.

--on-elected runs when the lock comes, and the note appears once it has succeeded. --on-deposed runs
before the lock can go to another, also if this command is killed or cut off from the cell; it then has
a quarter of the lease. If it fails or hangs it is run again, and the lock is kept for as long as the
cell allows. It also runs at the start, so it must be harmless on a follower, and it must succeed if the
program is not running.

--on-leader runs on the followers, with the leader's note in CHUBBY_LEADER. A candidate whose check
fails leaves the queue, or steps down.`,
		Example: `  chubby elect /db/primary --note 10.0.0.7:5432 --check ./healthy \
    --on-elected ./promote --on-deposed ./demote --on-leader './follow "$CHUBBY_LEADER"'`,
		Args:              arguments(1, 1),
		ValidArgsFunction: completeLockPath,
		RunE:              j.run,
	}
	cmd.Flags().Func("note", "`TEXT` that others see while this program leads, such as its address (default this host's name)", setNotEmpty(&j.note))
	hookFlag(cmd, &j.OnElected, "on-elected", "a `LINE` for the shell that makes the program the leader")
	hookFlag(cmd, &j.OnDeposed, "on-deposed", "a `LINE` that exits with 0 only if the program is then surely not the leader")
	hookFlag(cmd, &j.OnLeader, "on-leader", "a `LINE` that tells a follower of a new leader")
	checkFlags(cmd, &j.Check, &j.Every)
	durationFlag(cmd, &j.hookTimeout, "hook-timeout", defaultHookTimeout, "any other line that takes longer is killed, and has failed")
	leaseFlag(cmd, &j.lease, "how long the lock outlasts this host's silence; longer rides out longer outages")
	return jsonFlag(cmd)
}

func (j *electJob) prepare(path string) error {
	var invalid *wire.Error
	if j.Path, invalid = wire.CleanPath(path); invalid != nil {
		return invalid
	}
	if j.note == "" {
		var err error
		if j.note, err = os.Hostname(); err != nil {
			return err
		}
	}
	switch {
	case j.OnElected.Line == "" || j.OnDeposed.Line == "":
		return usagef("give both --on-elected and --on-deposed; to run a program only while it leads, use 'chubby lock'")
	case len(j.note) > wire.MaxNoteBytes:
		return usagef("the note has %d bytes; the limit is %d", len(j.note), wire.MaxNoteBytes)
	}
	j.Note = []byte(j.note)
	j.OnElected.Timeout, j.OnDeposed.Timeout, j.OnLeader.Timeout = j.hookTimeout, j.hookTimeout, j.hookTimeout
	return cmp.Or(validatePace(j.Every, j.lease), exportPath(j.Path))
}

func (j *electJob) run(cmd *cobra.Command, args []string) error {
	if err := j.prepare(args[0]); err != nil {
		return err
	}
	surviveBrokenPipes()
	events := newJournal(cmd, j.Path)
	output := events
	if wantsJSON(cmd) {
		output = newTextJournal()
	}
	flush := func() {
		if events.Flush(); wantsJSON(cmd) {
			output.Flush()
		}
	}
	defer flush()
	j.Report, j.OnDeposed.Relay = events.report, output
	code, err := proctree.RunRole(j.lease, func(guard proctree.RoleGuard) int {
		options := clientOptions()
		options.Lease, options.NoWitness = j.lease, true
		c := client.New(options)
		defer c.Close()
		ctx, stop := context.WithCancel(cmd.Context())
		defer stop()
		go func() {
			<-guard.Signals()
			stop()
		}()
		err := j.Run(ctx, c, guard)
		flush()
		return report(err)
	})
	if errors.Is(err, proctree.ErrGuardKilled) {
		return j.TakeOver(j.lease)
	} else if err != nil {
		return err
	}
	return exitStatus(code)
}
