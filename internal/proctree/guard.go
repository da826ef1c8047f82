// Package proctree runs a command so that neither it nor any descendant outlives a lease.
//
// On Linux that takes two processes. The watcher is the one that the user started. Its child, the
// holder, keeps the lease and is the command's parent. Both adopt orphans and both know the
// deadline, so either can end the tree when the other is killed or stopped. The command stays in
// the watcher's process group, where job control finds it; the holder keeps out of that group, so
// that no signal to the job reaches both.
//
// On Windows one process is enough: the system ends a job object's processes when its owner dies.
package proctree

import (
	"context"
	"errors"
	"os"
	"sync/atomic"
	"time"

	"chubby/internal/clock"
)

// Why a command was ended.
var (
	ErrExpiring  = errors.New("the lease could not be renewed in time")
	ErrRevoked   = errors.New("the lock was taken away")
	ErrAbandoned = errors.New("one of the two processes that guard the command was killed")
)

// Lease is the right to run.
type Lease interface {
	Valid() bool
	// Remaining is the time for which nobody else can have the right, even once it is invalid.
	Remaining() time.Duration
	// WaitInvalid returns nil once the lease is invalid.
	WaitInvalid(context.Context) error
}

// Command is a program with its arguments, or else a line for the shell.
// It inherits this process's environment and open files.
type Command struct {
	Args []string
	Line string
	// OnStuck is called, on a goroutine of its own, if the tree outlasts KILL for long.
	OnStuck func()
}

// StartError says that the command never ran.
type StartError struct{ error }

func (e StartError) Unwrap() error { return e.error }

// board is what the holder and the watcher share. Its times are readings of clock.Now.
type board struct {
	deadline atomic.Int64 // the lease's end; 0 while there is no tree to guard
	killAt   atomic.Int64 // set by whichever process sends TERM
	started  atomic.Bool
	terminal terminalModes
}

// Guard supervises one command.
type Guard struct {
	// Signals has the signals meant for the command, and os.Kill when the watcher has died.
	// Its reader until Supervise is called is the caller.
	Signals chan os.Signal

	lease   time.Duration
	tree    *tree
	job     job
	board   *board
	revoked chan struct{}
}

// How much of the lease is left at TERM and at KILL, and how often the deadline is looked at.
func (g *Guard) termMargin() time.Duration { return g.lease / 4 }
func (g *Guard) killMargin() time.Duration { return g.lease / 10 }
func (g *Guard) tick() time.Duration       { return g.lease / 40 }

func (g *Guard) deadline() time.Duration { return time.Duration(g.board.deadline.Load()) }
func (g *Guard) ending() bool            { return g.board.killAt.Load() != 0 }

func (g *Guard) killTime() time.Duration {
	return min(time.Duration(g.board.killAt.Load()), g.deadline()-g.killMargin())
}

// overdue reports whether the lease is about to end, or the other process has found it so.
func (g *Guard) overdue() bool {
	deadline := g.deadline()
	return deadline != 0 && (g.ending() || clock.Now() >= deadline-g.termMargin())
}

// CanStart reports whether enough of the lease is left to start a command.
func (g *Guard) CanStart(lease Lease) bool {
	return lease.Valid() && lease.Remaining() > g.termMargin()+2*g.tick()
}

// JobStopped reports whether the user has stopped the job, as Ctrl-Z does. The holder runs on,
// but should start no command until the job is continued.
func (g *Guard) JobStopped() bool { return g.job.stopped() }

// Supervise runs the command and returns once its whole tree is gone. The result is the command's
// exit code, 128 plus the signal that ended it, or the reason why it was ended early.
func (g *Guard) Supervise(command Command, lease Lease) (int, error) {
	if err := g.job.rejoin(); err != nil {
		return 0, StartError{err}
	}
	g.board.terminal.save()
	g.publish(lease)
	if err := g.tree.startCommand(command); err != nil {
		g.board.deadline.Store(0)
		return 0, StartError{err}
	}
	g.board.started.Store(true)

	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	g.revoked = make(chan struct{}, 1)
	go func() {
		if lease.WaitInvalid(ctx) == nil {
			g.revoked <- struct{}{}
		}
	}()
	cause := g.run(lease)
	stuck := time.AfterFunc(g.lease, command.OnStuck)
	g.sweep(func() { g.publish(lease) })
	stuck.Stop()
	g.board.deadline.Store(0) // not deferred: after a panic, the watcher must take over
	if cause == nil && !lease.Valid() {
		cause = whyInvalid(lease)
	}
	return g.tree.code, cause
}

// run passes signals on until the command exits or has to be ended.
func (g *Guard) run(lease Lease) error {
	for {
		late := g.overdue() // as the watcher judges it: a renewal after that does not count
		g.publish(lease)
		exited := g.tree.exited()
		switch {
		case !lease.Valid():
			return whyInvalid(lease)
		case late:
			return ErrExpiring
		case exited:
			return nil
		}
		if sig := g.pause(); sig == os.Kill {
			return ErrAbandoned
		} else if sig != nil {
			g.tree.signalChild(sig)
		}
	}
}

func whyInvalid(lease Lease) error {
	if lease.Remaining() > 0 {
		return ErrRevoked
	}
	return ErrExpiring
}

func (g *Guard) publish(lease Lease) {
	before := clock.Now() // read first, so that a pause between the readings makes the deadline early
	g.board.deadline.Store(int64(max(1, before+lease.Remaining())))
	g.tree.wakeAt(g.deadline() - g.killMargin())
}

// sweep ends the tree, and returns when the last of it has been reaped.
func (g *Guard) sweep(refresh func()) {
	for !g.tree.empty() {
		refresh()
		g.end()
		g.pause()
	}
}

// end sends TERM to the tree if neither process has yet, and KILL if it is time.
func (g *Guard) end() {
	if g.board.killAt.CompareAndSwap(0, int64(clock.Now()+g.termMargin()-g.killMargin())) {
		g.tree.terminate()
	}
	if clock.Now() >= g.killTime() {
		g.tree.kill()
	}
}

// pause waits until there may be something to do, and returns the signal that came, if any.
func (g *Guard) pause() os.Signal {
	wait := g.tick()
	if deadline := g.deadline(); deadline != 0 {
		due := deadline - g.termMargin()
		if g.ending() {
			due = g.killTime()
		}
		// KILL is repeated for processes born meanwhile, less and less often if one will not die.
		left := due - clock.Now()
		wait = min(wait, max(left, -left/4, time.Millisecond))
	}
	select {
	case sig := <-g.Signals:
		return sig
	case <-g.tree.changed:
	case <-g.revoked:
	case <-time.After(wait):
	}
	return nil
}
