package client

import "chubby/internal/wire"

// holdTable is the holds that the cell counts as this session's.
type holdTable struct {
	status    *status
	lease     *leaseTimer
	calls     *callQueue
	byRequest map[uint64]*Hold
}

func (t *holdTable) onGrant(h *Hold, token uint64) {
	h.token = token
	t.byRequest[h.request] = h
}

// onForced applies forced releases, and confirms them to the cell by releasing.
func (t *holdTable) onForced(requests []uint64) {
	for _, request := range requests {
		if c := t.calls.commands[request]; c != nil && c.hold != nil {
			t.lose(c.hold) // its grant has yet to arrive, and Lock releases it when that does
		} else if h := t.byRequest[request]; h != nil {
			t.lose(h)
			t.status.announce()
			if !h.linger {
				t.release(h, nil)
			}
		}
	}
}

// lose marks a hold as gone for good.
func (t *holdTable) lose(h *Hold) {
	if !h.over.Swap(true) {
		h.lost = true
		if h.linger {
			h.protected = t.lease.end()
		}
	}
}

func (t *holdTable) loseAll() {
	for _, h := range t.byRequest {
		t.lose(h)
	}
}

// anyLingers reports whether the program has yet to release a hold that lingers.
func (t *holdTable) anyLingers() bool {
	for _, h := range t.byRequest {
		if h.linger {
			return true
		}
	}
	return false
}

// release ends a hold, and returns the call that tells the cell, or nil if none is needed. The task may be nil.
func (t *holdTable) release(h *Hold, task *Task) *call {
	h.over.Store(true)
	if h.told {
		return nil
	}
	h.told = true
	delete(t.byRequest, h.request)
	if t.status.ended() {
		return nil
	}
	t.status.announce()
	c := &call{command: &wire.Command{Op: &wire.Command_Release{Release: &wire.Release{Request: h.request}}}, release: true, task: task}
	t.calls.start(c)
	return c
}
