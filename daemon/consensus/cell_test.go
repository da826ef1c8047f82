package consensus

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"chubby/internal/testkit/memstore"
)

const timeout = DefaultFailoverTimeout

// atOnce, in a bubble's time, is less than any timer that could have done the job instead.
const atOnce = timeout / 25

// words is a Machine whose state is the first word of each entry, each followed by a space.
type words struct {
	mu          sync.Mutex
	text        []byte
	failRestore bool
	gate        chan struct{} // if set, Apply waits for it
}

func (w *words) Apply(entries []Entry) {
	if w.gate != nil {
		<-w.gate
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, e := range entries {
		word, _, _ := bytes.Cut(e.Data, []byte(" "))
		if string(word) == "panic" {
			panic("as asked")
		}
		w.text = append(append(w.text, word...), ' ')
	}
}

func (w *words) Snapshot() io.WriterTo { return strings.NewReader(w.String()) }

func (w *words) Restore(r io.Reader) (err error) {
	if w.failRestore {
		return errors.New("cannot restore")
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.text, err = io.ReadAll(r)
	return err
}

func (w *words) String() string {
	w.mu.Lock()
	defer w.mu.Unlock()
	return string(w.text)
}

// lockedBuffer collects a cell's log.
type lockedBuffer struct {
	mu  sync.Mutex
	buf bytes.Buffer
}

func (b *lockedBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buf.Write(p)
}

func (b *lockedBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buf.String()
}

// cell is a group of members, named a, b, c and so on. Its founding state is "first ".
type cell struct {
	testing.TB
	config  Config // the settings that all members share
	net     network
	listen  func(id string) Network
	stores  map[string]Store
	nodes   map[string]*Node
	log     lockedBuffer
	terms   chan *Term
	term    *Term // the last one taken by elected
	written int
}

func newCell(t testing.TB, config Config) *cell {
	c := &cell{TB: t, config: config, stores: map[string]Store{}, nodes: map[string]*Node{}, terms: make(chan *Term, 1000)}
	t.Cleanup(func() {
		for id := range c.nodes {
			c.kill(id)
		}
		if t.Failed() {
			t.Log(c.log.String())
		}
	})
	return c
}

// simulate runs a test in a bubble, on a cell of voters led by a. It also has a store for each of a to f.
func simulate(t *testing.T, voters int, config Config, test func(*cell)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		c := newCell(t, config)
		c.net = newNetwork()
		c.listen = c.net.listen
		for _, id := range "abcdef" {
			c.stores[string(id)] = memstore.NewDisk(0).Open(t.Context())
		}
		c.form(voters)
		time.Sleep(2 * spareInterval) // so that no follower starts out behind
		test(c)
	})
}

func (c *cell) form(voters int) {
	if voters == 0 {
		return
	}
	c.must(Bootstrap(c.stores["a"], "a", strings.NewReader("first ")))
	c.start("a")
	c.elected()
	for _, id := range "abcde"[1:voters] {
		c.addStandby(string(id))
		c.must(c.term.node.Promote(c.Context(), string(id)))
	}
	c.settle()
}

func (c *cell) addStandby(id string) {
	c.start(id)
	c.must(c.term.node.AddStandby(c.Context(), id))
}

func (c *cell) must(err error) {
	c.Helper()
	if err != nil {
		c.Fatal(err)
	}
}

func (c *cell) start(id string) *Node { return c.startWith(id, new(words)) }

func (c *cell) startWith(id string, m Machine) *Node {
	c.Helper()
	config := c.config
	config.ID, config.Store, config.Network, config.Machine = strings.ToLower(id), c.stores[id], c.listen(id), m
	config.Logger = slog.New(slog.NewTextHandler(&c.log, nil)).With("at", id)
	n, err := Start(config)
	c.must(err)
	c.nodes[id] = n
	go func() {
		for {
			select {
			case term := <-n.Terms():
				c.terms <- term
			case <-n.finished:
				return
			}
		}
	}()
	return n
}

// kill ends a member as the death of its process would.
func (c *cell) kill(id string) {
	n := c.nodes[id]
	n.halt()
	<-n.finished
	delete(c.nodes, id)
}

func (c *cell) stop(id string) {
	c.Helper()
	c.must(c.nodes[id].Stop())
	delete(c.nodes, id)
}

// isolate holds all traffic to and from a member.
func (c *cell) isolate(id string) {
	for other := range c.stores {
		c.net.hold(id, other)
		c.net.hold(other, id)
	}
}

var errDisk = errors.New("the disk is broken")

func (c *cell) disk(id string) *memstore.Store { return c.stores[id].(*memstore.Store) }
func (c *cell) state(id string) string         { return c.nodes[id].config.Machine.(*words).String() }
func (c *cell) leader() string                 { return c.term.node.config.ID }

// elected waits for the next Term.
func (c *cell) elected() *Term {
	c.Helper()
	select {
	case c.term = <-c.terms:
	case <-time.After(time.Minute):
		c.Fatal("no leader was elected")
	}
	return c.term
}

// write commits count entries, each with a word of its own and some padding.
func (c *cell) write(count, paddingBytes int) {
	c.Helper()
	for range count {
		c.written++
		c.must(c.term.Propose(append(fmt.Appendf(nil, "%d ", c.written), make([]byte, paddingBytes)...)))
	}
}

func (c *cell) await(what string, condition func() bool) {
	c.Helper()
	for deadline := time.Now().Add(time.Minute); !condition(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			c.Fatalf("still waiting for %s", what)
		}
	}
}

// settle waits until every running member has the leader's log and state.
func (c *cell) settle() {
	c.Helper()
	for id, n := range c.nodes {
		c.await(id+" to catch up", func() bool {
			leader, _ := n.Leader()
			return leader == c.leader() && n.Stats().LastIndex == c.term.node.Stats().LastIndex && c.state(id) == c.state(leader)
		})
	}
}

// awaitLog waits until a member's log is as long as the leader's.
func (c *cell) awaitLog(id string) {
	c.Helper()
	c.await(id+" to hold the log", func() bool { return c.nodes[id].Stats().LastIndex == c.term.node.Stats().LastIndex })
}

// within checks that do needs no more than limit of a bubble's time, which passes only in timers and hops.
func (c *cell) within(limit time.Duration, what string, do func()) {
	c.Helper()
	began := time.Now()
	do()
	if took := time.Since(began); took > limit {
		c.Fatalf("%s took %v, want at most %v", what, took, limit)
	}
}

// undisturbed lets time pass, and checks that the leader is still in the same term.
func (c *cell) undisturbed(d time.Duration) {
	c.Helper()
	time.Sleep(d)
	c.must(c.term.Confirm())
	c.write(1, 0)
}

func (c *cell) wantVoters(want ...string) {
	c.Helper()
	if got := c.term.node.voters(); !slices.Equal(got, want) {
		c.Fatalf("voters are %v, want %v", got, want)
	}
}

func (c *cell) wantError(err error, text string) {
	c.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		c.Fatalf("got error %v, want one with %q", err, text)
	}
}

func (c *cell) briefly() context.Context {
	ctx, cancel := context.WithTimeout(c.Context(), 8*timeout)
	c.Cleanup(cancel)
	return ctx
}

func inBackground(do func() error) <-chan error {
	result := make(chan error, 1)
	go func() { result <- do() }()
	return result
}

// copySnapshot puts one member's newest snapshot on another's disk, and leaves the log there as it is.
func (c *cell) copySnapshot(from, to string) {
	meta, err := newestSnapshot(c.stores[from])
	c.must(err)
	_, contents, err := c.stores[from].Snapshots().Open(meta.ID)
	c.must(err)
	sink, err := c.stores[to].Snapshots().Create(meta.Version, meta.Index, meta.Term, meta.Configuration, meta.ConfigurationIndex, nil)
	c.must(err)
	_, err = io.Copy(sink, contents)
	c.must(errors.Join(err, sink.Close()))
}
