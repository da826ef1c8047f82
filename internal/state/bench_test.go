package state

import (
	"fmt"
	"io"
	"runtime"
	"testing"

	"chubby/internal/wire"
)

// repeater applies commands with no allocation of its own, acknowledging each with the next.
type repeater struct {
	*client
	batch wire.Batch
}

func newRepeater(m *Machine) *repeater {
	r := &repeater{client: connect(m, "a")}
	r.acks, r.batch.Commands = make([]uint64, 1), make([]*wire.Command, 1)
	return r
}

func (r *repeater) send(c *wire.Command) {
	r.acks[0] = r.seq
	r.seq++
	c.Session, c.Seq, c.Acks = r.id, r.seq, r.acks
	r.batch.Commands[0] = c
	r.m.Apply(r.seq, 0, &r.batch)
}

func BenchmarkWrite(b *testing.B) {
	r, write := newRepeater(New()), editCommand(writeStep("/app/db/config", make([]byte, 100)))
	b.ReportAllocs()
	for b.Loop() {
		r.send(write)
	}
}

func BenchmarkLockCycle(b *testing.B) {
	r, acquire, release := newRepeater(New()), acquireCommand(&wire.Acquire{Path: "/app/db/primary"}), releaseCommand(0)
	b.ReportAllocs()
	for b.Loop() {
		r.send(acquire)
		release.GetRelease().Request = r.seq
		r.send(release)
	}
}

func BenchmarkHandOverAmong100kWaiters(b *testing.B) {
	m := New()
	clients := make([]*client, 100_000)
	for i := range clients {
		clients[i] = connect(m, "a")
		clients[i].call(acquireCommand(&wire.Acquire{Path: "/l"}))
	}
	for i := 0; b.Loop(); i++ {
		c := clients[i%len(clients)]
		c.acks = append(c.acks, c.seq)
		wantCode(b, c.call(releaseCommand(c.seq)), wire.Code_OK)
		c.call(acquireCommand(&wire.Acquire{Path: "/l"}))
	}
}

func liveBytes() float64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc)
}

func fill(b *testing.B, files int) *client {
	c := connect(New(), "a")
	for i := range files {
		wantCode(b, c.call(editCommand(writeStep(fmt.Sprintf("/d/file-%07d", i), make([]byte, 100)))), wire.Code_OK)
	}
	return c
}

func BenchmarkMillionFiles(b *testing.B) {
	empty := liveBytes()
	c := fill(b, 1_000_000)
	heapMB := (liveBytes() - empty) / 1e6
	stored := peek(b, c.m)
	for _, job := range []struct {
		name string
		run  func()
	}{
		{"SnapshotAndEdit", func() { c.m.Snapshot(); c.call(editCommand(writeStep("/d/file-0500000", nil))) }},
		{"WriteTo", func() { _, _ = c.m.Snapshot().WriteTo(io.Discard) }},
		{"Restore", func() { restore(b, stored) }},
		{"ListPage", func() { c.m.Query(c.id, &wire.Query{Kind: wire.Query_LIST, Path: "/d", After: "file-05"}) }},
	} {
		b.Run(job.name, func(b *testing.B) {
			for b.Loop() {
				job.run()
			}
			b.ReportMetric(heapMB, "heap-MB")
		})
	}
}

func BenchmarkDelete200kAndRollBack(b *testing.B) {
	c := fill(b, 200_000)
	for b.Loop() {
		result := c.call(editCommand(&wire.Step{Kind: wire.Step_DELETE, Path: "/d", Recursive: true}, &wire.Step{Path: "/d"}))
		wantCode(b, result, wire.Code_NOT_FOUND)
	}
}

func BenchmarkOpen100kSessions(b *testing.B) {
	const sessions = 100_000
	var m *Machine
	empty := liveBytes()
	for b.Loop() {
		m = New()
		for range sessions {
			connect(m, "a")
		}
	}
	b.ReportMetric((liveBytes()-empty)/sessions, "B/session")
	runtime.KeepAlive(m)
}
