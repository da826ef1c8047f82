package verify

import (
	"bytes"
	"context"
	"crypto/sha256"
	"fmt"
	"hash"
	"io"
	"sync"
	"time"

	"chubby/internal/wire"
)

const (
	// checkpointPatience is how long a replica that is asked about a checkpoint waits to apply it.
	checkpointPatience = 10 * time.Second
	// restAfter is how long hashing runs before it rests for as long, to leave processors to the cell's work.
	restAfter = 2 * time.Millisecond
)

// hasher is a replica's own part: it hashes the state at the latest checkpoint.
type hasher struct {
	ctx        context.Context
	quarantine func(reason string)

	mu      sync.Mutex
	latest  *checkpoint   // nil before the first
	arrived chan struct{} // closed and replaced with each checkpoint
}

type checkpoint struct {
	index  uint64
	cancel context.CancelFunc
	done   chan struct{}
	sum    []byte // set before done is closed; nil if a later checkpoint came first
}

// Checkpoint starts to hash a snapshot. It gives up the one before, which only a replica that is
// replaying its log would still be working on.
func (h *hasher) Checkpoint(index uint64, snapshot io.WriterTo) {
	ctx, cancel := context.WithCancel(h.ctx)
	c := &checkpoint{index: index, cancel: cancel, done: make(chan struct{})}
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.latest != nil {
		h.latest.cancel()
	}
	h.latest = c
	close(h.arrived)
	h.arrived = make(chan struct{})
	go func() {
		defer close(c.done)
		w := &pacedHash{Hash: sha256.New(), ctx: ctx, rested: time.Now()}
		if _, err := snapshot.WriteTo(w); err == nil {
			c.sum = w.Sum(nil)
		}
	}()
}

// Digest waits for this replica's sum at a checkpoint. It has none if it skipped that entry by
// taking a snapshot from the master, or is too far behind.
func (h *hasher) Digest(ctx context.Context, index uint64) *wire.Digest {
	digest, impatient := &wire.Digest{Index: index}, time.After(checkpointPatience)
	for {
		h.mu.Lock()
		c, arrived := h.latest, h.arrived
		h.mu.Unlock()
		switch {
		case c != nil && c.index > index:
			return digest
		case c != nil && c.index == index:
			select {
			case <-c.done:
				digest.Sum = c.sum
			case <-ctx.Done():
			}
			return digest
		}
		select {
		case <-arrived:
		case <-impatient:
			return digest
		case <-ctx.Done():
			return digest
		}
	}
}

// Verdict stops this replica for good if its sum is not the one that most voters had.
func (h *hasher) Verdict(agreed *wire.Digest) {
	go func() {
		if own := h.Digest(h.ctx, agreed.Index).Sum; own != nil && !bytes.Equal(own, agreed.Sum) {
			h.quarantine(fmt.Sprintf("at log entry %d its state had the hash %.8x, and that of a majority of the voters %.8x", agreed.Index, own, agreed.Sum))
		}
	}()
}

type pacedHash struct {
	hash.Hash
	ctx    context.Context
	rested time.Time
}

func (p *pacedHash) Write(data []byte) (int, error) {
	if worked := time.Since(p.rested); worked >= restAfter {
		time.Sleep(min(worked, 10*restAfter))
		p.rested = time.Now()
	}
	if err := p.ctx.Err(); err != nil {
		return 0, err
	}
	return p.Hash.Write(data)
}
