package consensus

import (
	"context"
	"io"
	"net"
	"sync"
	"testing"
	"time"

	"chubby/raftstore"
)

// loopback is a Network of plain TCP. A dialler names itself in one byte.
type loopback struct {
	net.Listener
	id        string
	addresses *sync.Map
}

func (l loopback) Dial(ctx context.Context, id string) (net.Conn, error) {
	address, _ := l.addresses.Load(id)
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", address.(string))
	if err == nil {
		_, _ = io.WriteString(conn, l.id) // a failure shows at the first request
	}
	return conn, err
}

func (l loopback) Accept() (net.Conn, string, error) {
	conn, err := l.Listener.Accept()
	id := make([]byte, 1)
	if err == nil {
		_, _ = conn.Read(id) // a failure shows at the first request
	}
	return conn, string(id), err
}

// realCell has three voters on loopback and real disks.
func realCell(t testing.TB, config Config) *cell {
	stores := map[string]Store{}
	for _, id := range []string{"a", "b", "c"} {
		dir := t.TempDir()
		if err := raftstore.Create(dir, []byte(id)); err != nil {
			t.Fatal(err)
		}
		store, err := raftstore.Open(dir)
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { store.Close() })
		stores[id] = store
	}
	c, addresses := newCell(t, config), new(sync.Map)
	c.stores = stores
	c.listen = func(id string) Network {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		c.must(err)
		addresses.Store(id, listener.Addr().String())
		return loopback{listener, id, addresses}
	}
	c.form(3)
	return c
}

// The long timeout keeps a loaded machine from electing by itself.
func TestRealCellSurvivesKillAndStop(t *testing.T) {
	c := realCell(t, Config{FailoverTimeout: 5 * time.Second, SnapshotEntries: 40})
	for _, end := range []func(string){c.kill, c.stop} {
		old := c.leader()
		end(old)
		c.elected()
		c.write(130, 100)
		c.start(old)
		c.write(1, MaxEntryBytes-len("123 "))
		for id := range c.nodes {
			c.awaitLog(id)
		}
	}
	want := c.state(c.leader())
	for _, id := range []string{"a", "b", "c"} {
		c.kill(id)
		m := new(words)
		c.must(Replay(c.stores[id], m))
		if m.String() != want {
			t.Errorf("%s holds %q, want %q", id, m, want)
		}
	}
}

func BenchmarkPropose(b *testing.B) {
	c, data := realCell(b, Config{}), append([]byte(" "), make([]byte, 99)...)
	b.ReportAllocs()
	for b.Loop() {
		c.must(c.term.Propose(data))
	}
}

func BenchmarkConfirm(b *testing.B) {
	c := realCell(b, Config{})
	b.ReportAllocs()
	for b.Loop() {
		c.must(c.term.Confirm())
	}
}

func BenchmarkNewTermAfterKill(b *testing.B) { benchmarkNewTerm(b, (*cell).kill) }
func BenchmarkNewTermAfterStop(b *testing.B) { benchmarkNewTerm(b, (*cell).stop) }

func benchmarkNewTerm(b *testing.B, end func(*cell, string)) {
	c := realCell(b, Config{})
	for b.Loop() {
		old := c.leader()
		end(c, old)
		c.elected()
		b.StopTimer()
		c.start(old)
		c.settle()
		b.StartTimer()
	}
}
