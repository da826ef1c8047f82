// Package gcpace paces the garbage collector by how much memory is live.
package gcpace

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"sync"
)

// By default Go collects when the garbage equals what is live. That would collect a small tree many times a
// second, and double the memory of a large one. So garbage may grow to garbageBytes instead, within these
// bounds in percent of what is live. A collection's work is in following pointers, and files' contents have none.
// So the garbage may also be half of the memory that has pointers, which keeps that work in proportion.
const (
	garbageBytes      = 48 << 20
	minGarbagePercent = 20
	maxGarbagePercent = 600
)

// Start has the pace set anew after each collection, unless the operator has set GOGC. It may be repeated.
var Start = sync.OnceFunc(func() {
	if os.Getenv("GOGC") == "" {
		pace(struct{}{})
	}
})

func pace(struct{}) {
	heap := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/gc/scan/heap:bytes"}}
	metrics.Read(heap)
	live, withPointers := max(1, heap[0].Value.Uint64()), heap[1].Value.Uint64()
	percent := 100 * max(garbageBytes, min(withPointers, live)/2) / live
	debug.SetGCPercent(int(min(max(percent, minGarbagePercent), maxGarbagePercent)))
	runtime.AddCleanup(new(*byte), pace, struct{}{}) // the next collection frees that object, and so calls pace again
}
