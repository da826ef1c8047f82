package daemon

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"sync"
)

// Garbage may grow to garbageBytes, and at most to the bounds in percent of what is live. Go's fixed
// 100% would collect a small tree many times a second, and double the memory of a large one.
const (
	garbageBytes      = 48 << 20
	minGarbagePercent = 50
	maxGarbagePercent = 600
)

// tuneCollector sets the pace of garbage collection after each cycle, unless the operator has.
var tuneCollector = sync.OnceFunc(func() {
	if os.Getenv("GOGC") == "" {
		paceCollector(struct{}{})
	}
})

func paceCollector(struct{}) {
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(live)
	percent := 100 * garbageBytes / max(1, live[0].Value.Uint64())
	debug.SetGCPercent(int(min(max(percent, minGarbagePercent), maxGarbagePercent)))
	runtime.AddCleanup(new(*byte), paceCollector, struct{}{})
}
