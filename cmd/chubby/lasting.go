package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"chubby/client"
	"chubby/internal/logqueue"
	"chubby/internal/proctree"
	"chubby/internal/wait"
	"chubby/internal/wire"
)

// What the commands share that run for days, and outlive their sessions.

// The defaults for hooks.
const (
	defaultEvery        = 2 * time.Second
	defaultCheckTimeout = 5 * time.Second
	defaultHookTimeout  = time.Minute
)

// withClient is withSession for a job that goes on from one session to the next.
func withClient(options client.Options, job func(ctx context.Context, c *client.Client) error) error {
	signals := stopSignals()
	defer signal.Stop(signals)
	c := client.New(options)
	defer c.Close()
	_, err := interruptible(signals, func(ctx context.Context) (any, error) { return nil, job(ctx, c) })
	return err
}

// stoppedCleanly is for a command that runs until it is told to stop, which is then no failure.
func stoppedCleanly(err error) error {
	if _, signalled := errors.AsType[exitStatus](err); signalled {
		return nil
	}
	return err
}

// onceReachable makes a call again until the cell has answered it. A host may well start before its cell.
func onceReachable[T any](ctx context.Context, call func() (T, error)) (T, error) {
	for told := false; ; told = true {
		value, err := call()
		if !client.IsTransient(err) || ctx.Err() != nil {
			return value, err
		}
		if !told {
			notef("waiting for the cell: %v", err)
		}
		if !wait.Sleep(ctx, 250*time.Millisecond) {
			return value, err
		}
	}
}

// tellOfOutages reports when a follower has turned stale, and when it is current again, until the context ends. It
// wants two looks in a row for the first, so that a fail-over passes without a word.
func tellOfOutages(ctx context.Context, path string, stale func() bool, report func(kind, message string)) {
	for staleLooks := 0; wait.Sleep(ctx, 500*time.Millisecond); {
		if stale() {
			if staleLooks++; staleLooks == 2 {
				report("waiting", path+" may be out of date: the cell is out of reach, or no longer lets it be read")
			}
			continue
		}
		if staleLooks >= 2 {
			report("resumed", path+" is up to date again")
		}
		staleLooks = 0
	}
}

// hookFlag adds a flag that takes a line for the shell. An empty one is an error, so that a script's unset variable
// cannot turn a check off.
func hookFlag(cmd *cobra.Command, hook *proctree.Hook, name, usage string) {
	hook.Name = "--" + name
	cmd.Flags().Func(name, usage, func(text string) error {
		return setNotEmpty(&hook.Line)(strings.TrimSpace(text))
	})
}

// checkFlags adds the flags of a health check.
func checkFlags(cmd *cobra.Command, check *proctree.Hook, every *time.Duration) {
	hookFlag(cmd, check, "check", "a `LINE` for the shell that exits with 0 while the program is healthy")
	durationFlag(cmd, every, "every", defaultEvery, "the pause between checks")
	durationFlag(cmd, &check.Timeout, "check-timeout", defaultCheckTimeout, "a check that takes longer has failed")
}

func leaseFlag(cmd *cobra.Command, lease *time.Duration, usage string) {
	durationFlag(cmd, lease, "lease", wire.DefaultLease, usage)
}

func validatePace(every, lease time.Duration) error {
	if every < 10*time.Millisecond {
		return usagef("--every must be at least 10ms")
	}
	return wire.CheckLease(lease).Err()
}

// exportPath sets the variables that every hook gets.
func exportPath(path string) error { return errors.Join(exportCell(), export("CHUBBY_PATH", path)) }

// journal tells of events: on standard error, or under --json on standard output. It never waits, since a reader
// that has stalled must not keep a leader from stepping down.
type journal struct {
	*logqueue.Queue
	format func(kind, message string) []byte
}

func newJournal(cmd *cobra.Command, path string) journal {
	if !wantsJSON(cmd) {
		return newTextJournal()
	}
	return journalOn(os.Stdout, func(kind, message string) []byte {
		line, _ := json.Marshal(map[string]any{"time": time.Now().UTC(), "kind": kind, "path": path, "message": message})
		return append(line, '\n')
	})
}

func newTextJournal() journal {
	return journalOn(os.Stderr, func(_, message string) []byte { return fmt.Appendln(nil, "chubby:", printable(message)) })
}

func journalOn(out *os.File, format func(kind, message string) []byte) journal {
	notice := func(dropped uint64) []byte {
		return format("error", count(int(dropped), "message")+" could not be written")
	}
	return journal{logqueue.New(out, notice), format}
}

func (j journal) report(kind, message string) { _, _ = j.Write(j.format(kind, message)) }
