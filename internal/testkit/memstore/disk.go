// Package memstore is a Raft store in memory, whose disk a test can make slow, hung or broken. It works
// on real time and in a synctest bubble.
package memstore

import (
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/raft"
)

// Faults are what is wrong with a disk.
type Faults struct {
	Delay    time.Duration // of each append to the log; it ends early when the faults change
	Write    error         // from appends, and from storing a term
	Read     error         // from reading an entry
	Snapshot error         // from completing a snapshot
}

// Disk is what a member keeps across a crash. Its own methods never wait and never fail.
type Disk struct {
	*raft.InmemStore
	latency time.Duration

	mu        sync.Mutex
	keys      map[string]bool // that have been set
	snapshots []*snapshot     // newest first
	faults    Faults
	stalls    int
	changed   chan struct{} // closed and replaced when the faults or the stalls change
}

// NewDisk returns an empty disk on which every write takes some time.
func NewDisk(latency time.Duration) *Disk {
	return &Disk{InmemStore: raft.NewInmemStore(), latency: latency, keys: map[string]bool{}, changed: make(chan struct{})}
}

// Clone returns the disk as it is at this instant, as a snapshot of its volume does, without its faults.
func (d *Disk) Clone() *Disk {
	d.mu.Lock()
	defer d.mu.Unlock()
	twin := NewDisk(d.latency)
	twin.keys, twin.snapshots = maps.Clone(d.keys), slices.Clone(d.snapshots)
	for key := range d.keys {
		value, _ := d.Get([]byte(key))
		number, _ := d.GetUint64([]byte(key))
		_, _ = twin.Set([]byte(key), value), twin.SetUint64([]byte(key), number)
	}
	_ = twin.StoreLogs(d.Logs())
	return twin
}

// Logs returns every entry.
func (d *Disk) Logs() (logs []*raft.Log) {
	index, _ := d.FirstIndex()
	for log := new(raft.Log); d.GetLog(index, log) == nil; index, log = index+1, new(raft.Log) {
		logs = append(logs, log)
	}
	return logs
}

// Inject replaces the disk's faults.
func (d *Disk) Inject(faults Faults) { d.edit(func() { d.faults = faults }) }

// Stall makes every write hang, until the result is called.
func (d *Disk) Stall() (heal func()) {
	d.edit(func() { d.stalls++ })
	return func() { d.edit(func() { d.stalls-- }) }
}

func (d *Disk) edit(change func()) {
	d.mu.Lock()
	defer d.mu.Unlock()
	change()
	close(d.changed)
	d.changed = make(chan struct{})
}

func (d *Disk) condition() (faults Faults, stalled bool, changed <-chan struct{}) {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.faults, d.stalls > 0, d.changed
}
