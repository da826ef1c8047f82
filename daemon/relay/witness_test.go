package relay

import (
	"os"
	"sync"
	"testing"
	"time"

	"google.golang.org/protobuf/encoding/protowire"

	"chubby/internal/local"
	"chubby/internal/wire"
)

func wantDeath(master *end, session uint64, process *os.Process) uint32 {
	master.t.Helper()
	stream, hello := master.hello()
	if d := hello.Death; d.GetSession() != session || d.Key != testKey || int(d.Pid) != process.Pid {
		master.t.Fatalf("got %v, want the death of %d", hello, process.Pid)
	}
	return stream
}

// spawnAbsent returns a living process whose session is witnessed and whose socket is closed.
func (r *rig) spawnAbsent(master *end, session uint64) *os.Process {
	process := r.spawn()
	stream, _ := master.hello()
	master.Send(stream, welcome(session))
	master.want(stream, "")
	return process
}

func TestDeathIsReportedUntilConfirmed(t *testing.T) {
	r := newRig(t)
	master := r.elect(nil)
	process := r.spawnAbsent(master, 7)
	c, stream := r.connect(master)
	c.Forward(0, []byte("a closed socket is no death"))
	master.want(stream, "a closed socket is no death")

	_ = process.Kill()
	master.Forward(wantDeath(master, 7, process), nil)
	stream = wantDeath(master, 7, process)
	master.Send(stream, &wire.ServerMessage{Body: &wire.ServerMessage_Redirect{Redirect: &wire.Redirect{}}})
	close(master.changed)

	master = r.elect(nil)
	stream = wantDeath(master, 7, process)
	master.Send(stream, expired)
	master.want(stream, "")
	r.awaitWitnessed(0)
}

func TestDeathDuringAnOutageIsReportedAfterIt(t *testing.T) {
	r := newRig(t)
	master := r.elect(nil)
	process := r.spawnAbsent(master, 7)
	c, _ := r.connect(master)
	master.Close()
	c.wantClosed()
	_ = process.Kill()
	wantDeath(r.elect(nil), 7, process)
}

func TestAdoptedClientsAreWitnessedAndClosedWithTheRoute(t *testing.T) {
	r := newRig(t)
	master := r.elect(func(link *wire.Link, hello *wire.Hello, beforeSend func(*wire.ServerMessage)) {
		defer link.Close()
		if hello.Peer.Witnessed {
			beforeSend(welcome(uint64(hello.Pid)))
			link.Send(0, welcome(uint64(hello.Pid)))
		}
		for _, payload, err := link.Receive(); err == nil; _, payload, err = link.Receive() {
			link.Forward(0, payload)
		}
	})
	process := r.spawn()
	r.awaitWitnessed(1)
	_ = process.Kill()
	wantDeath(master, uint64(process.Pid), process)

	c := r.dial(ownHello())
	c.message()
	c.Forward(0, []byte("echo"))
	c.want(0, "echo")
	close(master.changed)
	c.wantClosed()
}

func TestASessionIsWitnessedUntilItEnds(t *testing.T) {
	r := newRig(t)
	master := r.elect(nil)
	var c *end
	var stream uint32
	for range 2 {
		c, stream = r.connect(master)
		master.Send(stream, welcome(7))
		c.message()
	}
	other, otherStream := r.connect(master)
	unwitnessed := welcome(8)
	unwitnessed.GetWelcome().Witnessed = false
	master.Send(otherStream, unwitnessed)
	other.message()
	r.awaitWitnessed(1)
	master.Send(stream, expired)
	r.awaitWitnessed(0)
}

func TestAnAbsentClientIsDroppedOnlyUnderAMaster(t *testing.T) {
	const absent = 5 * time.Millisecond
	r := newRig(t, func(timing *timing) { timing.absent = absent })
	key := sessionKey{session: 7}
	process := r.ownPeer().Process
	r.mu.Lock()
	r.disconnected(r.witness(key, process))
	r.mu.Unlock()
	if time.Sleep(10 * absent); r.witnessedCount() != 1 {
		t.Fatal("a session was forgotten during an outage")
	}
	r.elect(nil)
	r.awaitWitnessed(0)
}

func (r *rig) ownPeer() local.Peer {
	address := local.DataAddress(r.t.TempDir())
	listener := must(local.Listen(address, ""))
	defer listener.Close()
	var dialling sync.WaitGroup
	defer dialling.Wait()
	dialling.Go(func() { r.newEnd(must(local.Dial(r.t.Context(), address))).Forward(0, nil) })
	conn := must(listener.Accept())
	defer conn.Close()
	return must(local.Identify(conn))
}

func TestAWelcomeWithAnUnknownFieldIsNoticedAndPassedOnUnchanged(t *testing.T) {
	r := newRig(t)
	master := r.elect(nil)
	c, stream := r.connect(master)
	// A later version may add a field, and put it first.
	payload := protowire.AppendVarint(protowire.AppendTag(nil, 1000, protowire.VarintType), 1)
	payload = append(payload, must(welcome(7).MarshalVT())...)
	master.Forward(stream, payload)
	c.want(0, string(payload))
	if r.witnessedCount() != 1 {
		t.Fatal("the client heard of its session before that was witnessed")
	}
}
