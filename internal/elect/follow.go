package elect

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"chubby/client"
	"chubby/internal/wait"
)

// follow keeps the program a follower, and in the queue while it passes its check, which first runs after a pause.
// It returns a hold, or an error that waiting will not mend, or neither if the context has ended.
func (r *run) follow(ctx context.Context, pause time.Duration) (*client.Hold, error) {
	ctx, cancel := context.WithCancel(ctx) // a grant ends it, and so kills any hook
	defer cancel()
	var queued *place
	var told *client.Request
	for nextCheck := time.Now().Add(pause); ctx.Err() == nil; wait.SleepOrWake(ctx, time.Until(nextCheck), r.newLeader) {
		if !time.Now().Before(nextCheck) {
			wasSuspect := r.suspect
			err := r.examine(ctx)
			switch nextCheck = time.Now().Add(r.Every); {
			case ctx.Err() != nil:
			case err != nil && (queued != nil || !wasSuspect):
				queued.leave()
				queued = nil
				r.Report("unfit", fmt.Sprintf("not a candidate for %s: %v", r.Path, err))
			case err == nil && queued == nil:
				if queued = r.queue(cancel); wasSuspect {
					told = nil // a program that has restarted has forgotten
				}
				r.Report("candidate", "a candidate for "+r.Path)
			}
		}
		told = r.tellLeader(ctx, told)
	}
	if queued == nil {
		return nil, nil
	}
	return queued.result()
}

// examine runs the check, and makes sure that a program which passes it again is a follower.
func (r *run) examine(ctx context.Context) error {
	err := r.guard.Run(ctx, r.Check.With(variables(nil)...))
	if err == nil && r.suspect {
		err = r.guard.Run(ctx, r.OnDeposed.With(variables(nil)...))
	}
	if ctx.Err() == nil {
		r.suspect = err != nil
	}
	return err
}

// place is a place in the lock's queue.
type place struct {
	cancel context.CancelFunc
	done   chan struct{}
	hold   *client.Hold
	err    error
}

// queue waits for the lock in the background, and calls decided when there is a result.
func (r *run) queue(decided func()) *place {
	ctx, cancel := context.WithCancel(context.Background())
	p := &place{cancel: cancel, done: make(chan struct{})}
	go func() {
		defer close(p.done)
		for told := false; ; told = true {
			if _, p.err = r.client.Session(ctx); p.err == nil { // Lock would wait for the cell without a word
				p.hold, p.err = r.client.Lock(ctx, r.Path, client.LockOptions{Linger: true})
			}
			if ctx.Err() != nil {
				p.err = nil
				return
			}
			if !client.IsTransient(p.err) && !errors.Is(p.err, client.ErrLockLost) {
				decided()
				return
			}
			if !told {
				r.Report("error", fmt.Sprintf("%v; trying again", p.err))
			}
			wait.Sleep(ctx, r.Every)
		}
	}()
	return p
}

// result stops the wait, and returns what it has brought.
func (p *place) result() (*client.Hold, error) {
	p.cancel()
	<-p.done
	return p.hold, p.err
}

// leave gives up the place, which may be nil, and the lock if that has just come.
func (p *place) leave() {
	if p == nil {
		return
	}
	if hold, _ := p.result(); hold != nil {
		release(hold)
	}
}

// tellLeader runs OnLeader if the leader is not the one that the program was last told of. It returns the one that it now knows.
func (r *run) tellLeader(ctx context.Context, told *client.Request) *client.Request {
	leader := r.leader.Load()
	if leader == nil || leader.Token <= r.lastToken || told != nil && told.Token == leader.Token && bytes.Equal(told.Note, leader.Note) {
		return told
	}
	hook := r.OnLeader.With(variables(nil)...).With("CHUBBY_LEADER="+string(leader.Note), "CHUBBY_LEADER_TOKEN="+strconv.FormatUint(leader.Token, 10))
	hook.Input = leader.Note
	if err := r.guard.Run(ctx, hook); err != nil {
		if ctx.Err() == nil {
			r.Report("error", fmt.Sprintf("%v; trying again", err))
		}
		return nil
	}
	r.Report("following", fmt.Sprintf("following %.200q, the leader of %s", leader.Note, r.Path))
	return leader
}

// watchLeader keeps r.leader current. The wait for the lock reports what is wrong with the cell, so this does not.
func (r *run) watchLeader(ctx context.Context) {
	follower, err := r.client.FollowLock(ctx, r.Path)
	for ; err != nil; follower, err = r.client.FollowLock(ctx, r.Path) {
		if !wait.Sleep(ctx, r.Every) {
			return
		}
	}
	defer follower.Close()
	for lock := follower.Get(); err == nil; lock, err = follower.Next(ctx) {
		var leader *client.Request
		if len(lock.Holders) == 1 && len(lock.Holders[0].Note) > 0 {
			leader = &lock.Holders[0]
		}
		r.leader.Store(leader)
		wait.Wake(r.newLeader)
	}
}
