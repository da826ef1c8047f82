package workload

import (
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	. "chubby/tests/faults/history" //nolint:staticcheck // its verbs are this package's vocabulary
)

const (
	connectTimeoutMs = 2000
	calmTimeoutMs    = 5000
)

// session is one life of a client.
type session struct {
	*Round
	client   Client
	id       int64
	over     atomic.Bool
	watching bool

	following bool
	lastCopy  *Op
}

func (r *Round) connect(c Client) *session {
	s := &session{Round: r, client: c}
	q := Request{Verb: Connect, TimeoutMs: connectTimeoutMs, Number: c.Lease.Milliseconds(), DelayMs: c.Grace.Milliseconds()}
	if c.Cached {
		q.Value = Cached
	}
	reply := c.Call(q)
	s.id = reply.Result
	r.record(&Op{Client: c.Name, Session: s.id, Request: q, Reply: reply})
	if !reply.OK() {
		return nil
	}
	return s
}

func (s *session) call(q Request) Reply {
	op := &Op{Client: s.client.Name, Session: s.id, Request: q, Reply: s.client.Call(q)}
	s.record(op)
	return op.Reply
}

// alive samples the session's state.
func (s *session) alive() bool {
	if state := s.call(Request{Verb: State}).Text; state != "safe" && state != "jeopardy" {
		s.over.Store(true)
	}
	return !s.over.Load()
}

// live works until the session ends or it is calm, and reports whether it then made progress.
func (s *session) live(random *rand.Rand) bool {
	var threads []*thread
	for range s.client.Threads {
		threads = append(threads, s.newThread(random))
	}
	var working, helping sync.WaitGroup
	var stop atomic.Bool
	repeat := func(pause time.Duration, step func()) {
		for ; !stop.Load(); time.Sleep(pause) {
			step()
		}
	}
	s.watching = s.call(Request{Verb: Watch, Path: s.root(), TimeoutMs: connectTimeoutMs}).OK()
	s.following = s.client.Trees && s.call(Request{Verb: FollowTree, Path: s.root(), TimeoutMs: connectTimeoutMs}).OK()
	s.sampleCopy()
	sampler, watcher := s.newThread(random), s.newThread(random)
	helping.Go(func() { repeat(s.Pace/2, func() { sampler.sample(threads) }) })
	helping.Go(func() { repeat(2*s.Pace, func() { watcher.followWatch() }) })
	for _, t := range threads {
		working.Go(t.work)
	}
	working.Wait()
	stop.Store(true)
	helping.Wait()
	for !s.overdue() && s.alive() {
		if threads[0].makeProgress() {
			return true
		}
		time.Sleep(s.Pace)
	}
	return false
}

// sample observes without the network, so it goes on while the other threads are stuck.
func (t *thread) sample(threads []*thread) {
	t.alive()
	t.sampleCopy()
	for _, other := range threads {
		other.sampleHold()
	}
	if t.client.Cached && !t.client.NoPeek {
		t.call(Request{Verb: Peek, Path: t.anyFile(FileNames)})
	}
}

// followWatch takes the watch's events and reads the last file that they name.
func (t *thread) followWatch() []string {
	if !t.watching {
		return nil
	}
	paths := t.call(Request{Verb: Poll}).Items
	for _, path := range slices.Backward(paths) {
		if IsOnce(path) || len(path) == len(t.anyFile(FileNames)) && path[len(path)-2] == '/' {
			t.call(Request{Verb: Read, Path: path, TimeoutMs: t.anyTimeoutMs()})
			break
		}
	}
	return paths
}

// makeProgress takes a lock, writes a file, and waits for the watch and the follower to tell of that.
func (t *thread) makeProgress() bool {
	t.acquire(Request{Verb: Lock, Path: t.lockPath(t.random.IntN(locks)), Limit: Shared, TimeoutMs: calmTimeoutMs})
	if t.hold.Load() == nil {
		return false
	}
	t.release()
	path, written := t.writeOnce(calmTimeoutMs)
	for written && t.watching {
		if paths := t.followWatch(); slices.Contains(paths, path) || slices.Contains(paths, Resync) {
			break
		}
		if t.overdue() || !t.alive() {
			return false
		}
		time.Sleep(t.Pace / 4)
	}
	return written && t.awaitCopy()
}
