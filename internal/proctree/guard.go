// Package proctree runs a command so that neither it nor any descendant outlives a lease.
//
// On Linux that takes two processes. The watchdog is the one that the user started. Its child, the
// holder, keeps the lease and is the command's parent. The command and its descendants are the tree.
//
// Either process may be killed or stopped. So both adopt orphans and both know the deadline, and
// either can end the tree alone. The command stays in the watchdog's process group, where the
// shell's job control finds it. The holder keeps out of that group, so that no signal to the job
// reaches both the watchdog and the holder.
//
// On Windows one process is enough: the system ends a job object's processes when its owner dies.
//
// The package also runs the processes of the other commands: a Hook, a Server, and the pair of a RoleGuard.
package proctree

import (
	"context"
	"errors"
	"os"
	"sync/atomic"
	"time"

	"chubby/internal/clock"
)

// holderVariable tells a process that it is the holder. On Linux it names the descriptors of the shared
// state and of the lifeline. That is a pipe between the two processes which carries nothing. When one
// of them dies its end closes, and so the other learns of it.
const holderVariable = "CHUBBY_LOCK_HOLDER"

// Why a command was ended.
var (
	ErrExpiring    = errors.New("the lease could not be renewed in time")
	ErrRevoked     = errors.New("the lock was taken away")
	ErrGuardKilled = errors.New("one of the two processes that guard the command was killed")
)

// Lease is the command's right to run, such as a hold on a lock.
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
	// OnStuck is called, on a goroutine of its own, if the tree is still there a whole lease after it was
	// told to end, as when a descendant belongs to another user.
	OnStuck func()
}

// StartError says that the command never ran.
type StartError struct{ error }

func (e StartError) Unwrap() error { return e.error }

// sharedState is memory that both the holder and the watchdog have mapped. Its times are readings of clock.Now.
type sharedState struct {
	deadline atomic.Int64 // the lease's end; 0 while there is no tree to guard
	killAt   atomic.Int64 // when KILL is due; set by whichever process sends TERM
	started  atomic.Bool  // the command has been started
	terminal terminalModes

	// For a role.
	inTerm    atomic.Bool
	hookGroup atomic.Int64 // the process group of the hook that is running, or 0
}

// Guard supervises one command.
type Guard struct {
	// Signals has the signals meant for the command, and os.Kill when the watchdog has died.
	// The caller reads it until it calls Supervise.
	Signals chan os.Signal

	lease   time.Duration
	tree    *tree
	group   processGroup
	shared  *sharedState
	revoked chan struct{}
}

// How much of the lease is left at TERM and at KILL, and how often the deadline is looked at.
func (g *Guard) termMargin() time.Duration { return g.lease / 4 }
func (g *Guard) killMargin() time.Duration { return g.lease / 10 }
func (g *Guard) tick() time.Duration       { return g.lease / 40 }

func (g *Guard) deadline() time.Duration { return time.Duration(g.shared.deadline.Load()) }
func (g *Guard) ending() bool            { return g.shared.killAt.Load() != 0 }

func (g *Guard) killTime() time.Duration {
	return min(time.Duration(g.shared.killAt.Load()), g.deadline()-g.killMargin())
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
func (g *Guard) JobStopped() bool { return g.group.stopped() }

// Supervise runs the command and returns once its whole tree is gone. The result is the command's
// exit code, 128 plus the signal that ended it, or the reason why it was ended early.
func (g *Guard) Supervise(command Command, lease Lease) (int, error) {
	if err := g.group.rejoin(); err != nil {
		return 0, StartError{err}
	}
	g.shared.terminal.save()
	g.publishDeadline(lease)
	if err := g.tree.startCommand(command); err != nil {
		g.shared.deadline.Store(0)
		return 0, StartError{err}
	}
	g.shared.started.Store(true)

	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	g.revoked = make(chan struct{}, 1)
	go func() {
		if lease.WaitInvalid(ctx) == nil {
			g.revoked <- struct{}{}
		}
	}()
	cause := g.awaitCommand(lease)
	stuck := time.AfterFunc(g.lease, command.OnStuck)
	g.endTree(func() { g.publishDeadline(lease) })
	stuck.Stop()
	g.shared.deadline.Store(0) // not deferred: after a panic, the watchdog must take over
	if cause == nil && !lease.Valid() {
		cause = whyInvalid(lease)
	}
	return g.tree.code, cause
}

// awaitCommand passes signals on until the command exits or has to be ended.
func (g *Guard) awaitCommand(lease Lease) error {
	for {
		// Judge by the deadline that the watchdog can see, before publishing a new one. If that has
		// come too near, the watchdog may have sent TERM already, and a renewal cannot undo that.
		late := g.overdue()
		g.publishDeadline(lease)
		exited := g.tree.exited()
		switch {
		case !lease.Valid():
			return whyInvalid(lease)
		case late:
			return ErrExpiring
		case exited:
			return nil
		}
		if sig := g.awaitEvent(); sig == os.Kill {
			return ErrGuardKilled
		} else if sig != nil {
			g.tree.signalChild(sig)
		}
	}
}

// whyInvalid tells a lock that was taken away, whose lease still runs, from one whose lease ran out.
func whyInvalid(lease Lease) error {
	if lease.Remaining() > 0 {
		return ErrRevoked
	}
	return ErrExpiring
}

func (g *Guard) publishDeadline(lease Lease) {
	// If this process is paused between reading the clock and reading the lease, this order makes the
	// deadline too early, which is safe. The other order would make it too late.
	before := clock.Now()
	g.shared.deadline.Store(int64(max(1, before+lease.Remaining())))
	g.tree.wakeAt(g.deadline() - g.killMargin())
}

// endTree ends the tree, and returns when the last of it has been reaped.
func (g *Guard) endTree(refresh func()) {
	for !g.tree.empty() {
		refresh()
		g.signalTree()
		g.awaitEvent()
	}
}

// signalTree sends TERM to the tree if neither process has yet, and KILL if it is time.
func (g *Guard) signalTree() {
	if g.shared.killAt.CompareAndSwap(0, int64(clock.Now()+g.termMargin()-g.killMargin())) {
		g.tree.terminate()
	}
	if clock.Now() >= g.killTime() {
		g.tree.kill()
	}
}

// awaitEvent waits until there may be something to do, and returns the signal that came, if any.
func (g *Guard) awaitEvent() os.Signal {
	wait := g.tick()
	if deadline := g.deadline(); deadline != 0 {
		due := deadline - g.termMargin()
		if g.ending() {
			due = g.killTime()
		}
		// A process may fork just as KILL is sent, so KILL is repeated once it is due. The repeats grow
		// rarer with time, in case some process cannot be killed.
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
