package port

import (
	"sync/atomic"

	"chubby/internal/pki"
)

// Revocations is the set of revoked credentials and removed members, by ID. The zero value is empty.
// It is safe for concurrent use.
type Revocations struct {
	ids atomic.Pointer[map[string]bool] // a map that has been stored is never changed
}

func idsOf(stored *map[string]bool) map[string]bool {
	if stored == nil {
		return nil
	}
	return *stored
}

// Has reports whether a peer is revoked. It suits Config.Revoked.
func (r *Revocations) Has(peer pki.Identity) bool { return idsOf(r.ids.Load())[peer.ID] }

// Count returns how many IDs are revoked.
func (r *Revocations) Count() uint64 { return uint64(len(idsOf(r.ids.Load()))) }

// Update takes the cell's whole list, and returns the IDs that are new. That list only grows. So one that
// is no longer than what is known comes from a replica that is behind, and is ignored.
func (r *Revocations) Update(list []string) (added []string) {
	for {
		stored := r.ids.Load()
		known := idsOf(stored)
		if len(list) <= len(known) {
			return nil
		}
		ids := make(map[string]bool, len(list))
		added = nil
		for _, id := range list {
			if ids[id] = true; !known[id] {
				added = append(added, id)
			}
		}
		if r.ids.CompareAndSwap(stored, &ids) {
			return added
		}
	}
}
