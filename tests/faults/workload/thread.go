package workload

import (
	"math/rand/v2"
	"sync/atomic"
	"time"

	. "chubby/tests/faults/history" //nolint:staticcheck // its verbs are this package's vocabulary
)

// longHold outlasts a short lease and a fail-over.
const longHold = 4 * time.Second

// thread makes one random call after another. It has at most one hold and one ephemeral file.
type thread struct {
	*session
	random      *rand.Rand
	hold        atomic.Pointer[Op]
	keepUntil   time.Duration
	ephemeral   *Request
	generations map[string]int64 // as last seen
}

// actions has each thing that a thread does, with its weight.
var actions = []struct {
	weight int
	admin  bool
	do     func(*thread)
}{
	{50, false, (*thread).read},
	{16, false, (*thread).list},
	{12, false, (*thread).readTree},
	{40, false, (*thread).write},
	{20, false, func(t *thread) { t.writeOnce(t.anyTimeoutMs()) }},
	{8, false, (*thread).delete},
	{40, false, (*thread).lockOrRelease},
	{12, false, (*thread).check},
	{12, false, (*thread).commit},
	{12, false, (*thread).createOrDrop},
	{24, false, (*thread).listQueue},
	{2, true, (*thread).force},
	{1, true, (*thread).expire},
}

func (s *session) newThread(random *rand.Rand) *thread {
	return &thread{session: s, random: rand.New(rand.NewPCG(random.Uint64(), 0)), generations: map[string]int64{}}
}

func (t *thread) work() {
	var choices []func(*thread)
	for _, a := range actions {
		for i := 0; i < a.weight && (t.client.Admin || !a.admin); i++ {
			choices = append(choices, a.do)
		}
	}
	for !t.calm.Load() && t.alive() {
		Pick(t.random, choices...)(t)
		t.sampleHold()
		time.Sleep(Between(t.random, 0, 2*t.Pace))
		t.sampleHold()
	}
	t.release()
}

// Pick returns one of the choices.
func Pick[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

// Between returns a duration from least up to most.
func Between(random *rand.Rand, least, most time.Duration) time.Duration {
	return least + time.Duration(random.Int64N(int64(most-least)+1))
}

func (t *thread) anyTimeoutMs() int64 {
	return Pick[int64](t.random, 3, 50, 300, 300, 1000, 1000, 2000)
}
func (t *thread) anyDir() string  { return t.dir(t.random.IntN(dirs)) }
func (t *thread) anyLock() string { return t.lockPath(t.random.IntN(locks)) }

func (t *thread) anyFile(names string) string {
	return t.anyDir() + "/" + string(Pick(t.random, []byte(names)...))
}

func (t *thread) ask(q Request) Reply {
	q.TimeoutMs = t.anyTimeoutMs()
	return t.call(q)
}

func (t *thread) read() {
	path := t.anyFile(FileNames)
	t.generations[path] = t.ask(Request{Verb: Read, Path: path}).Result
}

func (t *thread) list() { t.ask(Request{Verb: List, Path: t.anyDir()}) }

func (t *thread) delete() {
	t.ask(Request{Verb: Delete, Path: Pick(t.random, t.anyDir(), t.anyFile(FileNames), t.anyFile(FileNames))})
}

func (t *thread) write() {
	q := Request{Verb: Write, Path: t.anyFile("ab")}
	if t.random.IntN(3) == 0 {
		q.Sequencer = t.anySequencer()
	}
	t.change(q)
}

func (t *thread) commit() {
	t.change(Request{Verb: Commit, Path: t.anyFile("a"), Limit: Pick(t.random, 0, 0, ballastBytes)})
}

func (t *thread) change(q Request) {
	q.Value, q.Number = t.newValue(), Pick(t.random, Any, t.generations[q.Path])
	if reply := t.ask(q); reply.OK() {
		t.generations[q.Path] = reply.Result
	}
}

func (t *thread) writeOnce(timeoutMs int64) (path string, ok bool) {
	value := t.newValue()
	path = t.root() + "/" + OnceDir + "/" + value
	reply := t.call(Request{Verb: Write, Path: path, Value: value, TimeoutMs: timeoutMs})
	return path, reply.OK()
}

func (t *thread) createOrDrop() {
	if q := t.ephemeral; q != nil {
		t.ephemeral = nil
		t.ask(Request{Verb: Drop, Path: q.Path, Value: q.Value})
		return
	}
	q := Request{Verb: Create, Path: t.anyFile(EphemeralName), Value: t.newValue()}
	if reply := t.ask(q); reply.OK() {
		t.ephemeral = &q
	}
}

func (t *thread) lockOrRelease() {
	if t.hold.Load() != nil {
		if t.Now() > t.keepUntil {
			t.release()
		}
		return
	}
	t.keepUntil = t.Now() + Pick(t.random, 0, 0, 0, 0, 0, 0, 0, longHold)
	t.acquire(Request{
		Verb: Lock, Path: t.anyLock(), TimeoutMs: Pick(t.random, 0, t.anyTimeoutMs(), t.anyTimeoutMs()),
		Number: Pick[int64](t.random, 0, Cancel, Linger), Limit: Pick(t.random, 0, 0, 0, Shared, 2, 2), DelayMs: Pick[int64](t.random, 0, 0, 500),
	})
}

func (t *thread) acquire(q Request) {
	q.Value = t.newValue()
	if reply := t.call(q); reply.OK() {
		t.hold.Store(&Op{Request: q, Reply: reply})
		t.sequencer.Store(&reply.Text)
		t.anybody.Store(t.id)
	}
}

func (t *thread) release() {
	if hold := t.hold.Swap(nil); hold != nil {
		t.ask(Request{Verb: Release, Path: hold.Path, Number: hold.Result})
	}
}

func (t *thread) sampleHold() {
	if hold := t.hold.Load(); hold != nil {
		t.call(Request{Verb: Valid, Path: hold.Path, Number: hold.Result})
	}
}

// anySequencer prefers the thread's own, and is empty before the first grant.
func (t *thread) anySequencer() string {
	if hold := t.hold.Load(); hold != nil {
		return hold.Text
	}
	if recent := t.sequencer.Load(); recent != nil {
		return *recent
	}
	return ""
}

func (t *thread) check() {
	if sequencer := t.anySequencer(); sequencer != "" {
		t.ask(Request{Verb: Check, Sequencer: sequencer})
	}
}

func (t *thread) listQueue() {
	t.ask(Request{Verb: Pick(t.random, Holders, Waiters), Path: t.anyLock()})
}

func (t *thread) force() { t.ask(Request{Verb: Force, Path: t.anyLock()}) }

func (t *thread) expire() {
	if victim := t.anybody.Load(); victim != 0 {
		t.ask(Request{Verb: Expire, Number: victim})
	}
}
