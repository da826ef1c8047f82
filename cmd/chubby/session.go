package main

import (
	"context"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"chubby/client"
	"chubby/internal/shape"
	"chubby/internal/wire"
)

func clientOptions() client.Options {
	return client.Options{Cell: cellFlags.cell, Credentials: cellFlags.credentials, Timeout: callTimeout(), NoCache: true}
}

// sessionJob is the work of a command that needs a session.
type sessionJob func(ctx context.Context, s *client.Session) error

// withSession runs job in a session of its own, which it closes also after Ctrl-C or a broken pipe.
func withSession(job sessionJob) error {
	signals := stopSignals()
	defer signal.Stop(signals)
	s, err := interruptible(signals, func(ctx context.Context) (*client.Session, error) {
		return client.Connect(ctx, clientOptions())
	})
	if s != nil {
		defer s.Close()
	}
	if err == nil {
		_, err = interruptible(signals, func(ctx context.Context) (any, error) { return nil, job(ctx, s) })
	}
	return err
}

// stopSignals catches the signals that would end the process before it has closed its session.
func stopSignals() chan os.Signal {
	signals := make(chan os.Signal, 1)
	for _, sig := range []os.Signal{os.Interrupt, syscall.SIGTERM, syscall.SIGHUP} {
		if !signal.Ignored(sig) {
			signal.Notify(signals, sig)
		}
	}
	surviveBrokenPipes()
	return signals
}

// onPath makes the RunE of a command whose first argument is a path: the root, if there is none.
// A bad path is refused without calling the cell.
func onPath(job func(ctx context.Context, s *client.Session, path string) error) func(*cobra.Command, []string) error {
	return func(_ *cobra.Command, args []string) error {
		path, err := wire.CleanPath(append(args, "/")[0])
		if err != nil {
			return err
		}
		return withSession(func(ctx context.Context, s *client.Session) error { return job(ctx, s, path) })
	}
}

// onName makes the RunE of a command that passes its one argument to a session's method.
func onName(method func(*client.Session, context.Context, string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		name := strings.TrimSpace(args[0])
		if name == "" {
			return usagef("the argument is empty; usage: %s", cmd.UseLine())
		}
		return withSession(func(ctx context.Context, s *client.Session) error { return method(s, ctx, name) })
	}
}

// onList makes the RunE of a command that shows what a session's method lists.
func onList[Item, Result any](method func(*client.Session, context.Context) ([]Item, error), resultOf func(Item) Result, fill func(*table, []Item)) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, _ []string) error {
		return withSession(func(ctx context.Context, s *client.Session) error {
			items, err := method(s, ctx)
			if err != nil {
				return err
			}
			return show(cmd, shape.List(items, resultOf), func(t *table) { fill(t, items) })
		})
	}
}

// surviveBrokenPipes makes a write to a closed standard output fail, where it would otherwise end the process.
func surviveBrokenPipes() {
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
}

// interruptible runs f, and cancels it at a signal. The error is then the signal's exit status, unless
// f reports that the outcome of a change is unknown, which the user must hear. If f does not return
// within a second, as when it writes to a full pipe, it is not waited for.
func interruptible[T any](signals <-chan os.Signal, f func(context.Context) (T, error)) (T, error) {
	type result struct {
		value T
		err   error
	}
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	done := make(chan result, 1)
	go func() {
		value, err := f(ctx)
		done <- result{value, err}
	}()
	var r result
	select {
	case r = <-done:
		return r.value, r.err
	case sig := <-signals:
		cancel()
		select {
		case r = <-done:
		case <-time.After(time.Second):
		}
		if wire.CodeOf(r.err) == wire.Code_OUTCOME_UNKNOWN {
			return r.value, r.err
		}
		return r.value, signalStatus(sig)
	}
}
