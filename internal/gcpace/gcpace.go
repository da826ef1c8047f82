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
// bounds in percent of what is live.
const (
	garbageBytes      = 48 << 20
	minGarbagePercent = 50
	maxGarbagePercent = 600
)

// Start has the pace set anew after each collection, unless the operator has set GOGC. It may be repeated.
var Start = sync.OnceFunc(func() {
	if os.Getenv("GOGC") == "" {
		pace(struct{}{})
	}
})

func pace(struct{}) {
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(live)
	percent := 100 * garbageBytes / max(1, live[0].Value.Uint64())
	debug.SetGCPercent(int(min(max(percent, minGarbagePercent), maxGarbagePercent)))
	runtime.AddCleanup(new(*byte), pace, struct{}{}) // the next collection frees that object, and so calls pace again
}
