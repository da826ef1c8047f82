// Package elect makes a program that is already running a candidate for a lock, by way of its owner's hooks.
//
// A candidate is in turn a follower and the leader. One goroutine runs all the hooks, so no two overlap, and a hook
// that is overtaken by events is killed before the next begins. The one rule is that the lock is not given up
// until OnDeposed has succeeded.
package elect

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync/atomic"
	"time"

	"chubby/client"
	"chubby/internal/proctree"
	"chubby/internal/wait"
	"chubby/internal/wire"
)

const (
	// firstRetry is the pause after OnDeposed's first failure. Later ones double, up to Every.
	firstRetry = 100 * time.Millisecond
	// leaveTimeout bounds the wait for a release, which then goes on in the background.
	leaveTimeout = 2 * time.Second
)

// Candidate is what a program's owner asks for.
type Candidate struct {
	Path  string
	Note  []byte // must not be empty, since an empty note means a leader that is not ready
	Every time.Duration

	Check, OnElected, OnDeposed, OnLeader proctree.Hook

	// Report tells of an event. It must not block.
	Report func(kind, message string)
}

// run is a Candidate at work.
type run struct {
	Candidate
	client *client.Client
	guard  proctree.RoleGuard

	leader    atomic.Pointer[client.Request] // nil while no holder is ready
	newLeader chan struct{}
	lastToken uint64 // of this candidate's last term
	suspect   bool   // the check has failed since OnDeposed last ran, so the program may have restarted in any role
}

// Run stands for election until the context ends, and returns once the program is a follower. The client must not be
// witnessed: if this process is killed, the watchdog needs the rest of the lease.
func (c Candidate) Run(ctx context.Context, cell *client.Client, guard proctree.RoleGuard) error {
	r := &run{Candidate: c, client: cell, guard: guard, newLeader: make(chan struct{}, 1)}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	if r.OnLeader.Line != "" {
		go r.watchLeader(ctx)
	}
	// The program may still be the leader that an earlier run made it, if both processes of that run were killed.
	if err := r.makeFollower(ctx); err != nil {
		return err
	}
	for pause := time.Duration(0); ctx.Err() == nil; pause = r.Every {
		hold, err := r.follow(ctx, pause)
		if hold != nil {
			err = r.lead(ctx, hold)
		}
		if err != nil {
			return err
		}
	}
	if r.suspect {
		return r.makeFollower(ctx)
	}
	return nil
}

// makeFollower runs OnDeposed for a program whose role is unknown. The end of the context stops the retries but not
// the hook, since whoever stops the run takes its success to mean that the program does not lead.
func (r *run) makeFollower(ctx context.Context) error {
	runHook := func(hook proctree.Hook) error { return r.guard.Run(context.Background(), hook) }
	if err := r.retryDeposed(runHook, nil, func() bool { return ctx.Err() != nil }); err != nil {
		return wire.Errorf(wire.Code_LOCK_LOST, "told to stop, and the program may still act as the leader of %s: %v", r.Path, err)
	}
	return nil
}

// TakeOver is for the watchdog, when the holder has been killed. It has at most a lease before the lock moves on.
func (c Candidate) TakeOver(lease time.Duration) error {
	giveUp := time.Now().Add(lease)
	runHook := func(hook proctree.Hook) error { return hook.Run(context.Background()) }
	if err := c.retryDeposed(runHook, nil, func() bool { return time.Now().After(giveUp) }); err != nil {
		return c.stillLeader(err)
	}
	return wire.Errorf(wire.Code_LOCK_LOST, "the process that held %s was killed; %s has succeeded", c.Path, c.OnDeposed.Name)
}

// retryDeposed runs OnDeposed until it succeeds, or has failed when giveUp says so. The hold may be nil.
func (c Candidate) retryDeposed(runHook func(proctree.Hook) error, hold *client.Hold, giveUp func() bool) error {
	for pause := firstRetry; ; pause = min(2*pause, c.Every) {
		err := runHook(c.OnDeposed.With(variables(hold)...))
		if err == nil || giveUp() {
			return err
		}
		if hold != nil && hold.Valid() {
			c.Report("error", fmt.Sprintf("%v; keeping %s until it succeeds, or until 'chubby unlock --force'", err, c.Path))
		} else {
			c.Report("error", fmt.Sprintf("%v; trying again", err))
		}
		for until := time.Now().Add(pause); time.Now().Before(until) && !giveUp(); {
			time.Sleep(min(firstRetry, time.Until(until)))
		}
	}
}

func (c Candidate) stillLeader(err error) error {
	return wire.Errorf(wire.Code_LOCK_LOST, "lost %s, and the program may still act as the leader: %v", c.Path, err)
}

// variables tell a hook of the term that it runs in. The hold is nil outside one.
func variables(hold *client.Hold) []string {
	if hold == nil {
		return []string{"CHUBBY_ROLE=follower", "CHUBBY_TOKEN=", "CHUBBY_SEQUENCER="}
	}
	return []string{"CHUBBY_ROLE=leader", "CHUBBY_TOKEN=" + strconv.FormatUint(hold.Token(), 10), "CHUBBY_SEQUENCER=" + hold.Sequencer()}
}

// lead serves one term, and gives up the lock.
func (r *run) lead(ctx context.Context, hold *client.Hold) error {
	r.lastToken = hold.Token()
	// A grant can come at the end of an outage, with the lease nearly over.
	if ctx.Err() == nil && r.guard.CanStart(hold) {
		term, end := r.guard.Begin(ctx, hold)
		why := r.serve(term, hold)
		if errors.Is(why, context.Canceled) {
			why = errors.New("told to stop")
		}
		r.Report("deposing", fmt.Sprintf("stepping down from %s: %v", r.Path, why))
		err := r.depose(ctx, hold)
		if end(); err != nil {
			return err
		}
		r.Report("deposed", "no longer the leader of "+r.Path)
	}
	release(hold)
	return nil
}

func release(hold *client.Hold) {
	ctx, cancel := context.WithTimeout(context.Background(), leaveTimeout)
	defer cancel()
	_ = hold.Release(ctx) // it may well be lost
}

// serve returns why the term must end.
func (r *run) serve(term context.Context, hold *client.Hold) error {
	err := r.guard.Run(term, r.OnElected.With(variables(hold)...))
	if err != nil {
		return err
	}
	noting, cancel := context.WithCancel(term)
	defer cancel()
	noted := make(chan error, 1)
	go func() { noted <- r.announce(noting, hold) }()
	for err == nil {
		select {
		case err = <-noted:
		case <-time.After(r.Every):
			if err = r.guard.Run(term, r.Check.With(variables(hold)...)); err != nil {
				r.suspect = term.Err() == nil
			}
		case <-term.Done():
		}
		if term.Err() != nil {
			return context.Cause(term)
		}
	}
	return err
}

// announce sets the note, through any short outage.
func (r *run) announce(term context.Context, hold *client.Hold) error {
	err := hold.SetNote(term, r.Note)
	for client.IsTransient(err) && wait.Sleep(term, firstRetry) {
		err = hold.SetNote(term, r.Note)
	}
	if err == nil {
		r.Report("elected", fmt.Sprintf("the leader of %s, with token %d", r.Path, hold.Token()))
	}
	return err
}

// depose runs OnDeposed until it succeeds. It gives up only when the run is to stop and the lock is gone in any case.
func (r *run) depose(ctx context.Context, hold *client.Hold) error {
	deposing, done := context.WithCancel(context.Background())
	defer done()
	go func() { _ = hold.SetNote(context.Background(), nil) }() // a cell that is out of reach must not hold up the hook
	go func() {
		for wait.Sleep(deposing, firstRetry) {
			if hold.Remaining() <= 0 {
				r.Report("overdue", fmt.Sprintf("%s has not succeeded within the lease, so %s may go to another while this program still leads", r.OnDeposed.Name, r.Path))
				return
			}
		}
	}()
	runHook := func(hook proctree.Hook) error { return r.guard.Run(deposing, hook) }
	if err := r.retryDeposed(runHook, hold, func() bool { return ctx.Err() != nil && hold.Remaining() <= 0 }); err != nil {
		return r.stillLeader(err)
	}
	return nil
}
