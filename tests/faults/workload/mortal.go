package workload

import (
	"fmt"
	"math/rand/v2"
	"time"

	"chubby/internal/wire"
	. "chubby/tests/faults/history" //nolint:staticcheck // its verbs are this package's vocabulary
)

const tryPause = 50 * time.Millisecond

// Mortal is a client that takes a lock and dies, again and again while the faults go on. Its heir tries the lock
// until it is free. Each refusal is a commit, and so also shows that the cell was serving.
type Mortal struct {
	Caller
	Heir Caller
	// Kill silences the client at once. What it returns is called before the next Connect.
	Kill func() (cleanUp func())
}

func (r *Round) dieRepeatedly(random *rand.Rand) {
	m := r.Mortal
	for life := 0; !r.calm.Load(); life++ {
		lease := Pick(random, time.Second, time.Second, time.Second, time.Second, 2*time.Second, 2*time.Second, 2*time.Second, 8*time.Second)
		if !m.Call(Request{Verb: Connect, TimeoutMs: connectTimeoutMs, Number: lease.Milliseconds()}).OK() {
			time.Sleep(r.Pace)
			continue
		}
		// Outside the round's tree, and out of its history, since nobody else contends for it.
		try := Request{Verb: Lock, Path: fmt.Sprint(r.root(), "-mortal/", life), Value: "mortal"}
		held := m.Call(try).OK()
		time.Sleep(Between(random, 0, time.Second))
		cleanUp := m.Kill()
		if death := (Death{Lease: lease, At: r.Now()}); held {
			death.Refusals = r.inherit(try)
			r.Deaths = append(r.Deaths, death)
		}
		cleanUp()
	}
}

// inherit tries a lock until it is free, and returns the refusals.
func (r *Round) inherit(try Request) (refusals []Span) {
	heir := r.Mortal.Heir
	for freed := false; !freed && !r.giveUp("heir"); time.Sleep(tryPause) {
		if !heir.Call(Request{Verb: Connect, TimeoutMs: connectTimeoutMs, Number: (4 * time.Second).Milliseconds()}).OK() {
			continue
		}
		reply := heir.Call(try)
		for ; reply.Code == wire.Code_LOCK_BUSY && !r.overdue(); reply = heir.Call(try) {
			refusals = append(refusals, Span{Begin: reply.Begin, End: reply.End})
			time.Sleep(tryPause)
		}
		freed = reply.OK()
		heir.Call(Request{Verb: Close})
	}
	return refusals
}
