package relay

import (
	"runtime"
	"testing"
	"time"

	"chubby/internal/wire"
)

func (r *rig) connect(master *end) (*end, uint32) {
	c := r.dial(ownHello())
	stream, _ := master.hello()
	return c, stream
}

func TestClientsShareOneLink(t *testing.T) {
	r := newRig(t)
	master := r.elect(nil)
	a, streamA := r.connect(master)
	b, streamB := r.connect(master)
	a.Forward(0, []byte("from a"))
	master.want(streamA, "from a")
	master.Forward(streamB, []byte("last words"))
	master.Forward(streamB, nil)
	master.Forward(streamB, []byte("too late"))
	master.Forward(streamA, []byte("to a"))
	b.want(0, "last words")
	b.wantClosed()
	a.want(0, "to a")
	a.Close()
	master.want(streamA, "")
}

func TestThePeerIsNeverTheClientsWord(t *testing.T) {
	r := newRig(t)
	master := r.elect(nil)
	for name, change := range map[string]func(*wire.Hello){
		"honest":            func(*wire.Hello) {},
		"another pid":       func(h *wire.Hello) { h.Pid++ },
		"another namespace": func(h *wire.Hello) { h.PidNamespace++ },
		"did not ask":       func(h *wire.Hello) { h.Witness = false },
	} {
		hello := ownHello()
		hello.Peer = &wire.Peer{User: "somebody else", Pid: 1, Witnessed: true}
		change(hello)
		r.dial(hello)
		_, got := master.hello()
		if p := got.Peer; p.User == hello.Peer.User || p.Pid != ownHello().Pid || !p.Privileged || p.Witnessed != (name == "honest") {
			t.Errorf("%s: the master was told %v", name, p)
		}
	}
}

func TestHellosThatStayHere(t *testing.T) {
	r := newRig(t)
	if got := r.dial(&wire.Hello{Status: true}).message(); got.GetStatus().GetAnsweredBy() != "here" {
		t.Errorf("status without a master: %v", got)
	}
	r.elect(nil)
	for _, hello := range []*wire.Hello{{Death: &wire.Death{Session: 1}}, {Locate: true}} {
		if got := r.dial(hello).message(); got.GetRefusal().GetCode() != wire.Code_PERMISSION_DENIED {
			t.Errorf("%v: %v", hello, got)
		}
	}
	garbled := r.dial(nil)
	garbled.Forward(0, []byte("not a Hello"))
	garbled.wantClosed()
}

func TestASilentClientIsDropped(t *testing.T) {
	newRig(t, func(timing *timing) { timing.hello = time.Millisecond }).dial(nil).wantClosed()
}

func TestABreakClosesClientsAndTheirNextHelloIsHeld(t *testing.T) {
	for name, fail := range map[string]func(*end){"closed": (*end).Close, "changed": func(e *end) { close(e.changed) }} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			master := r.elect(nil)
			c, _ := r.connect(master)
			fail(master)
			c.wantClosed()

			c = r.dial(&wire.Hello{Session: 1})
			quitter := r.dial(&wire.Hello{Session: 2})
			quitter.Forward(0, nil)
			quitter.wantClosed()
			master = r.elect(nil)
			self := r.ownPeer()
			if self.Process.Close(); self.Unnamed { // as on Windows: the session is tried under its user's number first
				trial, _ := master.hello()
				master.Send(trial, expired)
				master.want(trial, "")
			}
			stream, hello := master.hello()
			if hello.Session != 1 {
				t.Fatalf("the new master got %v", hello)
			}
			c.Forward(0, []byte("still here"))
			master.want(stream, "still here")
		})
	}
}

func TestASilentMasterIsDialledAgain(t *testing.T) {
	r := newRig(t, func(timing *timing) { timing.probe = 10 * time.Millisecond })
	r.elect(nil)
	c := r.dial(ownHello())
	r.elect(nil)
	c.wantClosed()
}

func TestStopClosesEveryConnection(t *testing.T) {
	r := newRig(t)
	mute, held := r.dial(nil), r.dial(ownHello())
	r.dial(&wire.Hello{Status: true}).message() // so both have been accepted
	r.Stop()
	mute.wantClosed()
	held.wantClosed()
}

func TestAClientThatDoesNotReadStallsNobody(t *testing.T) {
	r := newRig(t)
	master := r.elect(nil)
	_, stuck := r.connect(master)
	c, stream := r.connect(master)
	chunk := make([]byte, wire.MaxFileBytes)
	for range wire.MaxUnsentBytes/len(chunk) + 4 {
		master.Forward(stuck, chunk)
		master.Forward(stream, []byte("next"))
		c.want(0, "next")
	}
	master.want(stuck, "")
}

func TestAFloodWaitsAndKeepAlivesPassIt(t *testing.T) {
	r := newRig(t)
	master := r.elect(nil)
	flood, _ := r.connect(master)
	c, _ := r.connect(master)
	const chunks = 16
	for range chunks {
		flood.Forward(0, make([]byte, wire.MaxFileBytes))
	}
	r.mu.Lock()
	uplink := r.uplink
	r.mu.Unlock()
	for uplink.link.Unsent() <= wire.AnswerWindowBytes {
		time.Sleep(time.Millisecond)
	}
	before := uplink.link.Unsent()
	c.Forward(0, []byte("keep alive"))
	for uplink.link.Unsent() == before {
		time.Sleep(time.Millisecond)
	}
	for i := range chunks + 1 {
		if unsent := uplink.link.Unsent(); unsent > wire.AnswerWindowBytes+2*wire.MaxFileBytes {
			t.Fatalf("%d bytes wait for the master", unsent)
		}
		if _, payload := master.next(); i == chunks && string(payload) == "keep alive" {
			t.Error("the small message waited for the whole flood")
		}
	}
}

// BenchmarkConnection's memory includes the test's end of each connection.
func BenchmarkConnection(b *testing.B) {
	inUse := func() float64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return float64(stats.HeapAlloc + stats.StackInuse)
	}
	r := newRig(b)
	master, before := r.elect(nil), inUse()
	for b.Loop() {
		c, stream := r.connect(master)
		master.Send(stream, welcome(uint64(stream)))
		c.next()
	}
	b.ReportMetric((inUse()-before)/float64(b.N), "bytes/connection")
}
