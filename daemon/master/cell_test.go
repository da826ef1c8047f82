package master_test

import (
	"bytes"
	"context"
	"errors"
	"net"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"chubby/client"
	"chubby/daemon/consensus"
	"chubby/daemon/master"
	"chubby/internal/testkit/memnet"
	"chubby/internal/wire"
)

// cell is two real servers and real clients on virtual time, over a log that the test controls.
type cell struct {
	*testing.T
	ctx      context.Context
	start    time.Time
	servers  [2]*master.Server
	grace    time.Duration // of the sessions to come
	lease    time.Duration // likewise
	disk     atomic.Int64  // how long an entry takes to commit
	round    atomic.Int64  // how long a quorum round takes
	queueing atomic.Bool   // clients seem to be queueing for their handshakes

	mu     sync.Mutex
	index  uint64
	term   *term
	leader int
	missed []consensus.Entry // by the server that does not lead
}

// term is a leadership. Once deposed it commits and confirms nothing, but does not know.
type term struct {
	cell    *cell
	number  uint64
	done    chan struct{}
	deposed bool
	last    <-chan struct{} // the Applied of the last entry
}

func (t *term) Number() uint64        { return t.number }
func (t *term) Done() <-chan struct{} { return t.done }

func (t *term) Confirm() error {
	time.Sleep(time.Duration(t.cell.round.Load()))
	return t.Propose(nil)
}

// Submit is for followers that take the time of the disk. The master's own has the entry at once.
func (t *term) Submit(data []byte) (consensus.Proposal, error) {
	stored, applied, before := make(chan struct{}), make(chan struct{}), t.last
	close(stored)
	t.last = applied
	go func() {
		time.Sleep(time.Duration(t.cell.disk.Load()))
		if before != nil {
			select {
			case <-before:
			case <-t.done:
				return
			}
		}
		if t.Propose(data) == nil {
			close(applied)
		}
	}()
	return consensus.Proposal{Stored: stored, Applied: applied}, nil
}

func (t *term) Propose(data []byte) error {
	c := t.cell
	c.mu.Lock()
	if t.deposed {
		c.mu.Unlock()
		<-t.done
		return consensus.ErrNotLeader
	}
	defer c.mu.Unlock()
	if data != nil {
		c.index++
		entry := consensus.Entry{Index: c.index, Term: t.number, Data: data}
		c.servers[c.leader].Apply([]consensus.Entry{entry})
		c.missed = append(c.missed, entry)
	}
	return nil
}

type host struct{}

func (host) Master() (*wire.Redirect, <-chan struct{})    { return &wire.Redirect{}, nil }
func (host) Addresses() []string                          { return nil }
func (host) Status(context.Context) *wire.Status          { return &wire.Status{} }
func (host) Prepare(context.Context, *wire.Command) error { return nil }

func inCell(t *testing.T, test func(c *cell)) {
	t.Helper()
	inCellFrom(t, nil, test)
}

// inCellFrom starts the servers from a snapshot, if there is one.
func inCellFrom(t *testing.T, snapshot []byte, test func(c *cell)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		c := &cell{T: t, ctx: t.Context(), start: time.Now().Add(-time.Hour), leader: 1}
		for i := range c.servers {
			c.servers[i] = master.New(master.Config{Cell: "cell", ID: strconv.Itoa(i), Host: host{}, LastBacklog: c.lastBacklog})
			if snapshot != nil {
				c.ok(c.servers[i].Restore(bytes.NewReader(snapshot)))
			}
		}
		t.Cleanup(func() {
			for _, s := range c.servers {
				s.Close()
			}
			time.Sleep(time.Minute)
		})
		c.depose()
		test(c)
	})
}

func (c *cell) lastBacklog() time.Time {
	if c.queueing.Load() {
		return time.Now()
	}
	return time.Time{}
}

// depose elects the other server, and returns what tells the old master so.
func (c *cell) depose() (tell func()) {
	synctest.Wait() // or the next master might take up a Hello that a client has just withdrawn
	c.mu.Lock()
	old, next := c.term, &term{cell: c, number: 1, done: make(chan struct{})}
	if old != nil {
		old.deposed, next.number = true, old.number+1
	}
	c.term, c.leader = next, 1-c.leader
	server := c.servers[c.leader]
	server.Apply(c.missed)
	c.missed = nil
	c.mu.Unlock()
	go server.Lead(next)
	synctest.Wait()
	if old == nil {
		return nil
	}
	tell = sync.OnceFunc(func() { close(old.done) })
	c.Cleanup(tell)
	return tell
}

func (c *cell) failOver() {
	c.depose()()
	time.Sleep(100 * time.Millisecond)
}

func (c *cell) stats() master.Stats { return c.servers[c.leader].Stats() }

// valve is one direction of a client's traffic. What it holds back gets through when it is opened.
type valve struct {
	network *memnet.Network
	route   memnet.Route
}

func (v valve) close() { v.network.Block(v.route) }
func (v valve) open()  { v.network.Heal(v.route) }

func (v valve) throttle(bytesPerSecond int) {
	v.network.Impose(memnet.Fault{BytesPerSecond: bytesPerSecond}, v.route)
}

// user is a session whose network the test controls.
type user struct {
	*client.Session
	up, down valve
	stalls   atomic.Bool

	mu    sync.Mutex
	conns []net.Conn // the client's ends
	only  string     // the one address that it can reach, if set
}

func (u *user) pause()  { u.up.close(); u.down.close() }
func (u *user) resume() { u.up.open(); u.down.open() }

// cut breaks the user's connections at its own end.
func (u *user) cut() {
	u.mu.Lock()
	defer u.mu.Unlock()
	for _, conn := range u.conns {
		conn.Close()
	}
	u.conns = nil
}

// stallNextDial makes one attempt to connect hang until it is given up.
func (u *user) stallNextDial() { u.stalls.Store(true) }

func (u *user) reachOnly(address string) {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.only = address
}

func (c *cell) connect() *user { return c.connectAs("admin") }

func (c *cell) connectAs(name string) *user {
	c.Helper()
	u, err := c.tryConnect(name)
	c.ok(err)
	return u
}

func (c *cell) tryConnect(name string) (*user, error) {
	network, route := memnet.New(memnet.Options{WindowBytes: 4096}), memnet.Route{From: name, To: "cell"}
	u := &user{up: valve{network, route}, down: valve{network, route.Back()}}
	dial := func(ctx context.Context, address string) (net.Conn, error) {
		if u.stalls.Swap(false) {
			<-ctx.Done()
			return nil, ctx.Err()
		}
		u.mu.Lock()
		defer u.mu.Unlock()
		if u.only != "" && u.only != address {
			return nil, errors.New("no route")
		}
		near, far := network.Pipe(route)
		u.conns = append(u.conns, near)
		go c.servers[address[0]-'a'].Serve(far, master.Origin{ID: name, Name: name, Admin: name == "admin"})
		return near, nil
	}
	var err error
	u.Session, err = client.Connect(c.ctx, client.Options{Cell: "a:1,b:1", Dial: dial, Lease: c.lease, Grace: c.grace, Clock: func() time.Duration { return time.Since(c.start) }})
	if err == nil {
		c.Cleanup(func() { u.resume(); u.Close() })
	}
	return u, err
}

func (c *cell) ok(err error) {
	c.Helper()
	if err != nil {
		c.Fatal(err)
	}
}

func (c *cell) fails(err, want error) {
	c.Helper()
	if !errors.Is(err, want) {
		c.Fatalf("got error %v, want %v", err, want)
	}
}

func (c *cell) expect(condition bool, format string, args ...any) {
	c.Helper()
	if !condition {
		c.Fatalf(format, args...)
	}
}

func (c *cell) within(d time.Duration) context.Context {
	ctx, cancel := context.WithTimeout(c.ctx, d)
	c.Cleanup(cancel)
	return ctx
}

func (c *cell) write(u *user, path, data string) client.Stat {
	c.Helper()
	stat, err := u.Write(c.ctx, path, []byte(data), client.WriteOptions{})
	c.ok(err)
	return stat
}

func (c *cell) reads(u *user, path, want string) {
	c.Helper()
	data, _, err := u.Read(c.ctx, path)
	c.ok(err)
	c.expect(string(data) == want, "%s reads %q, want %q", path, data, want)
}

func (c *cell) lock(u *user, path string, o client.LockOptions) *client.Hold {
	c.Helper()
	hold, err := u.Lock(c.within(5*time.Minute), path, o)
	c.ok(err)
	return hold
}

func timed(f func()) time.Duration {
	start := time.Now()
	f()
	return time.Since(start)
}

// background starts f, and returns once all is quiet. The result waits for f's error.
func background(f func() error) func() error {
	result := make(chan error, 1)
	go func() { result <- f() }()
	time.Sleep(10 * time.Millisecond)
	return func() error { return <-result }
}

// raw is a session on which a test speaks the protocol itself, as a client of another version might.
type raw struct {
	*wire.Link
	cell *cell
}

func (c *cell) dialRaw(hello *wire.Hello) *raw {
	near, far := net.Pipe()
	go c.servers[c.leader].Serve(far, master.Origin{ID: "raw", Name: "raw", Admin: true})
	r := &raw{wire.NewLink(near), c}
	c.Cleanup(r.Close)
	r.Send(0, &wire.ClientMessage{Body: &wire.ClientMessage_Hello{Hello: hello}})
	return r
}

func (c *cell) connectRaw() *raw {
	r := c.dialRaw(&wire.Hello{Version: wire.Version, LeaseMs: 60_000})
	c.expect(r.next().GetWelcome() != nil, "a raw client was not welcomed")
	r.Send(0, &wire.ClientMessage{Body: &wire.ClientMessage_Attach{Attach: &wire.Attach{Number: 1}}})
	return r
}

func (r *raw) next() *wire.ServerMessage {
	_, payload, err := r.Receive()
	r.cell.ok(err)
	m := &wire.ServerMessage{}
	r.cell.ok(m.UnmarshalVT(payload))
	return m
}

func (r *raw) call(c *wire.Command) error {
	r.Send(0, &wire.ClientMessage{Body: &wire.ClientMessage_Command{Command: c}})
	return r.next().GetReply().GetResult().GetError().Err()
}

func (r *raw) query(q *wire.Query) error {
	r.Send(0, &wire.ClientMessage{Body: &wire.ClientMessage_Query{Query: q}})
	return r.next().GetAnswer().GetError().Err()
}
