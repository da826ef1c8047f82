package client

import (
	"context"
	"sync/atomic"
	"time"

	"chubby/internal/wait"
	"chubby/internal/wire"
)

// suspendPoll bounds how late a waiter notices a lease that ran out while the machine slept,
// as Go's timers sleep along with it.
const suspendPoll = 100 * time.Millisecond

// Hold is one grant of a lock.
type Hold struct {
	session   *Session
	path      string
	exclusive bool
	linger    bool
	token     uint64
	over      atomic.Bool // released or lost; written under session.mu

	// Guarded by session.mu.
	request   uint64
	lost      bool
	released  bool          // its owner has called Release
	told      bool          // the cell has been sent a release, or needs none
	protected time.Duration // for a lost hold that lingers: the end of its last lease
	spell     *validSpell   // the last that Context returned
}

// Path returns the lock's path.
func (h *Hold) Path() string { return h.path }

// Token returns a number above that of every earlier grant in the cell.
func (h *Hold) Token() uint64 { return h.token }

// Sequencer names the hold, for Check and for guarded writes.
func (h *Hold) Sequencer() string {
	return wire.Sequencer{Cell: h.session.cell, Token: h.token, Exclusive: h.exclusive, Path: h.path}.String()
}

// Valid reports whether the lock is held at this instant. It needs no network. It is false in
// jeopardy, and true again if the session survives.
func (h *Hold) Valid() bool {
	// A renewal that brings a forced release sets over, and then extends the lease. Reading them in the
	// other order could pair the old value of over with the new lease.
	end := h.session.lease.end()
	return h.session.opts.Clock() < end && !h.over.Load()
}

// Lost reports whether the hold was taken away for good: by force, or with its session.
func (h *Hold) Lost() bool {
	h.session.mu.Lock()
	defer h.session.mu.Unlock()
	return h.lost
}

// Remaining returns how long the cell will surely grant no conflicting hold.
func (h *Hold) Remaining() time.Duration {
	s := h.session
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case !h.over.Load():
		return s.lease.left()
	case h.protected != 0 && !h.told && s.closing == nil:
		return h.protected - s.opts.Clock()
	}
	return 0
}

// WaitInvalid returns nil as soon as Valid is false.
func (h *Hold) WaitInvalid(ctx context.Context) error {
	for changed := h.changes(); h.Valid(); changed = h.changes() {
		if ctx.Err() != nil {
			return interrupted(ctx)
		}
		wait.SleepOrWake(ctx, min(h.Remaining(), suspendPoll), changed)
	}
	return nil
}

// Context returns a context for the work that the hold protects. It ends as soon as Valid is false, with
// ErrLockLost as its cause. It stays ended if the session survives its jeopardy, and Context then returns a new one.
func (h *Hold) Context() context.Context {
	h.session.mu.Lock()
	defer h.session.mu.Unlock()
	if h.spell == nil || h.spell.Context.Err() != nil {
		spell := &validSpell{hold: h}
		spell.Context, spell.cancel = context.WithCancelCause(context.Background())
		if h.spell = spell; spell.Err() == nil {
			go func() {
				_ = h.WaitInvalid(spell.Context) // fails only if Err has ended the context
				spell.end()
			}()
		}
	}
	return h.spell
}

// validSpell is the context of one unbroken time in which a hold reads valid.
type validSpell struct {
	context.Context
	hold   *Hold
	cancel context.CancelCauseFunc
}

// Err looks at the hold itself. After a pause of the process, the caller may run before any timer does.
func (v *validSpell) Err() error {
	if v.Context.Err() == nil && !v.hold.Valid() {
		v.end()
	}
	return v.Context.Err()
}

func (v *validSpell) end() { v.cancel(v.hold.notHeldError()) }

// WaitValid returns nil as soon as Valid is true, and ErrLockLost if it never will be.
func (h *Hold) WaitValid(ctx context.Context) error {
	for !h.Valid() {
		changed := h.changes()
		if h.over.Load() {
			return h.lostError()
		}
		if h.Valid() {
			break
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return interrupted(ctx)
		}
	}
	return nil
}

// changes returns a channel that is closed when Valid may next have changed, other than by the passing of time.
func (h *Hold) changes() <-chan struct{} {
	h.session.mu.Lock()
	defer h.session.mu.Unlock()
	return h.session.status.changed
}

// SetNote replaces the note that Holders shows.
func (h *Hold) SetNote(ctx context.Context, note []byte) error {
	if h.over.Load() {
		return h.lostError()
	}
	_, err := h.session.command(ctx, &wire.Command{Op: &wire.Command_SetNote{SetNote: &wire.SetNote{Request: h.request, Note: note}}})
	return err
}

// Release frees the lock. The hold reads invalid at once. If the cell has not answered when the
// context ends, the release goes on in the background. The result is ErrLockLost unless the hold
// is known to have stood until now. Releasing again does nothing.
func (h *Hold) Release(ctx context.Context) error {
	s := h.session
	s.mu.Lock()
	valid, again := h.Valid(), h.released
	h.released = true
	cork := s.calls.cork()
	release := h.startReleaseLocked(ctx)
	lost := h.lost
	s.mu.Unlock()
	cork.Pull()
	if again {
		return nil
	}
	if release != nil && s.awaitRelease(ctx, release) {
		valid = release.err == nil
	}
	if lost || !valid {
		return h.lostError()
	}
	return nil
}

func (h *Hold) lostError() error {
	if err := h.session.Err(); err != nil {
		return wire.Errorf(wire.Code_LOCK_LOST, "the lock %q was lost: %v", h.path, err)
	}
	return h.notHeldError()
}

func (h *Hold) notHeldError() error {
	return wire.Errorf(wire.Code_LOCK_LOST, "the lock %q is no longer held: it was released, taken by force, or its lease ran out", h.path)
}

// startReleaseLocked ends the hold here and then tells the cell. It returns nil if there is no need to.
func (h *Hold) startReleaseLocked(ctx context.Context) *call {
	s := h.session
	release := s.holds.release(h, s.taskOf(ctx))
	if s.status.ended() && h.linger && !s.holds.anyLingers() {
		s.sendCloseLocked()
	}
	return release
}
