package discovery

import (
	"context"
	"sync"

	"chubby/internal/wait"
	"chubby/internal/wire"
)

// MasterView is who the master is, as far as this member knows. The zero value knows of nobody.
type MasterView struct {
	mu      sync.Mutex // guards current
	current *wire.Redirect
	changed wait.Signal
}

// Get returns a redirect that must not be changed, and a channel that is closed when it is out of date.
func (v *MasterView) Get() (*wire.Redirect, <-chan struct{}) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.current == nil {
		v.current = &wire.Redirect{}
	}
	return v.current, v.changed.Next()
}

func (v *MasterView) set(next *wire.Redirect) {
	v.mu.Lock()
	defer v.mu.Unlock()
	old := v.current
	v.current = next
	if next.Member != old.GetMember() || next.Address != old.GetAddress() || next.Term != old.GetTerm() ||
		next.Revocations != old.GetRevocations() || next.Keys != old.GetKeys() {
		v.changed.Fire()
	}
}

// Await is Get, once a master and its address are known.
func (v *MasterView) Await(ctx context.Context) (*wire.Redirect, <-chan struct{}, error) {
	for {
		master, changed := v.Get()
		if master.Address != "" {
			return master, changed, nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return nil, nil, ctx.Err()
		}
	}
}
