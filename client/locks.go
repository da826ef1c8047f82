package client

import (
	"context"
	"math"
	"time"

	"chubby/internal/wire"
)

// frozenTimeout is how long past its deadline a wait for a lock may go on, just after a restore, to learn why it got none.
const frozenTimeout = 250 * time.Millisecond

// LockOptions say how to take a lock. The zero value waits for an exclusive hold.
type LockOptions struct {
	Shared    bool
	Limit     int  // share with at most this many holders in all; implies Shared
	Try       bool // ErrLockBusy instead of waiting
	Note      []byte
	LockDelay time.Duration // how long the lock stays closed if this holder fails

	// Linger keeps the cell waiting after a forced release or an administrator's expiry, until
	// Release, Close or the end of the lease. The hold reads invalid at once all the same, and
	// Remaining is the time left for stopping the work that it protected.
	Linger bool
}

// Lock takes the lock at path, waiting in line until the context ends. After an error the caller
// neither holds nor waits. Running out of time is ErrLockBusy, or ErrUnavailable if the cell grants no lock.
func (s *Session) Lock(ctx context.Context, path string, o LockOptions) (*Hold, error) {
	return s.lock(ctx, path, 0, o)
}

func (s *Session) lock(ctx context.Context, path string, instance uint64, o LockOptions) (*Hold, error) {
	if o.Try {
		var cancel context.CancelFunc
		ctx, cancel = s.opts.bound(ctx)
		defer cancel()
	}
	acquire, err := s.joinQueue(ctx, path, instance, o)
	if err != nil {
		return nil, s.whyNotGranted(ctx, path, o, err)
	}
	return s.awaitGrant(ctx, acquire, o)
}

// joinQueue sends a request for a lock. Unless it fails, awaitGrant must follow.
func (s *Session) joinQueue(ctx context.Context, path string, instance uint64, o LockOptions) (*call, error) {
	command, err := o.command(path, instance)
	if err != nil {
		return nil, err
	}
	acquire := command.GetAcquire()
	c := &call{command: command, hold: &Hold{session: s, path: acquire.Path, exclusive: !acquire.Shared, linger: o.Linger}}
	return c, s.begin(ctx, c)
}

// whyNotGranted says what a wait that ran out of time means. It leaves other errors as they are.
func (s *Session) whyNotGranted(ctx context.Context, path string, o LockOptions, err error) error {
	thawed := s.noteThaw(wire.CodeOf(err) == wire.Code_LOCK_BUSY)
	if wire.CodeOf(err) != wire.Code_TIMEOUT || o.Try {
		return err
	}
	if !thawed {
		if err := s.checkFrozen(ctx, path); err != nil {
			return err
		}
	}
	return wire.Errorf(wire.Code_LOCK_BUSY, "the lock %q did not come free in time", path)
}

func (s *Session) awaitGrant(ctx context.Context, acquire *call, o LockOptions) (*Hold, error) {
	h := acquire.hold
	if err := s.awaitCall(ctx, acquire); err != nil {
		return nil, s.whyNotGranted(ctx, h.path, o, err)
	}
	s.noteThaw(true)
	// This process may have been paused with the grant unread, and the lock may have moved on since. If
	// the lease has run out, only a renewal can show that it has not.
	if err := h.WaitValid(ctx); err != nil {
		return nil, h.drop(ctx, err)
	}
	return h, nil
}

// noteThaw takes in any sign that the cell grants locks, and reports whether that is known.
func (s *Session) noteThaw(sign bool) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.status.frozen = s.status.frozen && !sign
	return !s.status.frozen
}

// checkFrozen follows a wait that has run out. A program takes "busy" to mean that another is doing the work. But a
// restored cell grants no lock in its first minute, and then nobody is.
func (s *Session) checkFrozen(ctx context.Context, path string) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), frozenTimeout)
	defer cancel()
	answer, _ := s.query(ctx, &wire.Query{Kind: wire.Query_HOLDERS, Path: path, AfterNumber: math.MaxUint64})
	if s.noteThaw(answer != nil && !answer.Frozen) {
		return nil
	}
	return wire.Frozen(path)
}

// drop releases a grant that the program will never see, and returns why.
func (h *Hold) drop(ctx context.Context, cause error) error {
	s := h.session
	s.mu.Lock()
	defer s.mu.Unlock()
	if release := h.startReleaseLocked(ctx); release != nil {
		s.calls.makeBarrier(release)
	}
	if s.status.ended() {
		return s.status.err
	}
	if ctx.Err() != nil {
		return s.whyUnansweredLocked(ctx)
	}
	return cause
}

func (o LockOptions) command(path string, instance uint64) (*wire.Command, error) {
	if o.Limit < 0 || o.Limit > math.MaxInt32 {
		return nil, wire.Errorf(wire.Code_INVALID_ARGUMENT, "a lock cannot have a limit of %d holders", o.Limit)
	}
	if err := wire.CheckLockDelay(o.LockDelay); err != nil {
		return nil, err
	}
	command := &wire.Command{Op: &wire.Command_Acquire{Acquire: &wire.Acquire{
		Path: path, Instance: instance, Shared: o.Shared || o.Limit > 0, Limit: uint32(o.Limit), Try: o.Try, Note: o.Note,
		LockDelayMs: uint32((o.LockDelay + time.Millisecond - 1).Milliseconds()),
	}}}
	return command, command.Validate().Err()
}

// CheckOptions narrow what a sequencer must stand for.
type CheckOptions struct {
	Path      string // empty for any
	Exclusive bool
}

// Check returns the token of the hold that a sequencer names, or ErrStaleSequencer if it no longer stands.
func (s *Session) Check(ctx context.Context, sequencer string, o CheckOptions) (uint64, error) {
	guard, err := s.guardOf(sequencer)
	if err != nil {
		return 0, err
	}
	if o.Path != "" {
		path, err := wire.CleanPath(o.Path)
		if err != nil {
			return 0, err
		}
		if path != guard.Path {
			return 0, wire.Errorf(wire.Code_STALE_SEQUENCER, "the sequencer is for %q, not %q", guard.Path, path)
		}
	}
	guard.Exclusive = guard.Exclusive || o.Exclusive
	if _, err := s.query(ctx, &wire.Query{Kind: wire.Query_CHECK, Guard: guard}); err != nil {
		return 0, err
	}
	return guard.Token, nil
}

func (s *Session) guardOf(text string) (*wire.Guard, error) {
	sequencer, err := wire.ParseSequencer(text)
	if err != nil {
		return nil, err
	}
	if sequencer.Cell != s.cell {
		return nil, wire.Errorf(wire.Code_STALE_SEQUENCER, "the sequencer comes from another cell, or from before this one was restored")
	}
	return &wire.Guard{Path: sequencer.Path, Token: sequencer.Token, Exclusive: sequencer.Exclusive}, nil
}

// ForceRelease takes the lock at path from its holders and says how many they were. The next
// grant waits until they have been told, or their leases have run out.
func (s *Session) ForceRelease(ctx context.Context, path string) (holds int, err error) {
	result, err := s.command(ctx, &wire.Command{Op: &wire.Command_ForceRelease{ForceRelease: &wire.ForceRelease{Path: path}}})
	return int(result.GetCount()), err
}
