package client

import (
	"context"
	"sync/atomic"
	"time"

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
	// The lease is read first: one that was extended after a forced release implies over.
	end := h.session.leaseEnd()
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
		return s.leaseEnd() - s.opts.Clock()
	case h.protected != 0 && !h.told && s.farewell == nil:
		return h.protected - s.opts.Clock()
	}
	return 0
}

// WaitInvalid returns nil as soon as Valid is false.
func (h *Hold) WaitInvalid(ctx context.Context) error {
	for changed := h.session.changes(); h.Valid(); changed = h.session.changes() {
		if ctx.Err() != nil {
			return interrupted(ctx)
		}
		sleep(ctx, min(h.Remaining(), suspendPoll), changed)
	}
	return nil
}

// WaitValid returns nil as soon as Valid is true, and ErrLockLost if it never will be.
func (h *Hold) WaitValid(ctx context.Context) error {
	for !h.Valid() {
		changed := h.session.changes()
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

func (s *Session) changes() <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.changed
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
	release := h.startRelease()
	lost := h.lost
	s.mu.Unlock()
	if again {
		return nil
	}
	if release != nil && s.letGo(ctx, release) {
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
	return wire.Errorf(wire.Code_LOCK_LOST, "the lock %q is no longer held: it was released, taken by force, or its lease ran out", h.path)
}

// startRelease ends the hold here and then tells the cell. It returns nil if there is no need to.
func (h *Hold) startRelease() *call {
	s := h.session
	h.over.Store(true)
	if h.told {
		return nil
	}
	h.told = true
	delete(s.holds, h.request)
	if s.err != nil {
		if h.linger {
			s.leaveUnlessLingering()
		}
		return nil
	}
	s.announce()
	c := &call{command: &wire.Command{Op: &wire.Command_Release{Release: &wire.Release{Request: h.request}}}}
	s.start(c)
	return c
}

// lose marks the hold as gone for good.
func (h *Hold) lose() {
	if !h.over.Swap(true) {
		h.lost = true
		if h.linger {
			h.protected = h.session.leaseEnd()
		}
	}
}

func (s *Session) onGrant(h *Hold, token uint64) {
	h.token = token
	s.holds[h.request] = h
}

// breakHolds applies forced releases, also to grants that have yet to arrive, and acknowledges
// them by releasing.
func (s *Session) breakHolds(requests []uint64) {
	for _, request := range requests {
		if c := s.commands[request]; c != nil && c.hold != nil {
			c.hold.lose() // Lock releases it when the grant comes
		} else if h := s.holds[request]; h != nil {
			h.lose()
			s.announce()
			if !h.linger {
				h.startRelease()
			}
		}
	}
}
