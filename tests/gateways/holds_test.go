package gateways

import (
	"os"
	"syscall"
	"testing"
	"time"

	"chubby/client"
	"chubby/tests/cell"
)

// promise asks about a hold until it is promised at least so much, and returns when that ends.
func (g *gateway) promise(hold event, atLeast time.Duration) (until time.Time) {
	g.t.Helper()
	cell.Eventually(g.t, "a promise", func() bool {
		sent := time.Now()
		length := time.Millisecond * decode[struct {
			Count time.Duration `json:"valid_for_ms"`
		}](g.get("/v1/holds/"+hold.ID)).Count
		until = sent.Add(length)
		return length >= atLeast
	})
	return until
}

func TestRequestsThroughOneGatewayExcludeEachOther(t *testing.T) {
	_, s, g := start(t, "--lease", "60s")
	first := g.open("POST", "/v1/locks/l", "my note")
	hold := first.expect("granted")
	g.get("/v1/holders/l").is(200, "my note")
	g.do("POST", "/v1/locks/l?wait=0", "").is(409, "lock_busy")
	cell.Eventually(t, "a wait to run out while the cell is in reach", func() bool {
		return g.do("POST", "/v1/locks/l?wait=50ms&shared", "").StatusCode == 409
	})
	for _, bad := range []string{"wait=", "wait=-1", "limit=0", "ttl=0", "shared=maybe", "wait=1&wait=2", "timeout=1"} {
		g.do("POST", "/v1/locks/l?"+bad, "").is(400)
	}
	quitter := g.open("POST", "/v1/locks/l", "with a body")
	awaitWaiters(t, s, "/l", 1)
	second := g.open("POST", "/v1/locks/l", "")
	awaitWaiters(t, s, "/l", 2)
	quitter.hangUp()
	awaitWaiters(t, s, "/l", 1)

	g.do("PUT", "/v1/files/f", "1", "Chubby-Sequencer", hold.Sequencer).is(200)
	g.promise(hold, time.Second)
	g.do("DELETE", "/v1/holds/"+hold.ID, "").is(204)
	g.do("PUT", "/v1/files/f", "2", "Chubby-Sequencer", hold.Sequencer).is(412, "stale_sequencer")
	g.get("/v1/holds/"+hold.ID).is(410, "lock_lost")
	first.ends("closed")
	cell.Expect(t, second.expect("granted").Token > hold.Token, "the token has not risen")
	second.hangUp()
	for range 2 {
		g.open("POST", "/v1/locks/l?limit=2", "").expect("granted")
	}
	g.do("POST", "/v1/locks/l?limit=2&wait=0", "").is(409)
}

// The cell is reached by its socket, where the daemon could see the gateway die.
func TestLockPassesToNoOtherWithinAPromise(t *testing.T) {
	type scene struct {
		t      *testing.T
		admin  *client.Session
		proxy  *cell.Proxy
		g      *gateway
		stream *stream
		hold   event
	}
	for name, fault := range map[string]func(scene){
		"the connection breaks": func(s scene) {
			s.stream.hangUp()
			cell.Eventually(s.t, "the promises to stop", func() bool { return s.g.get("/v1/holds/"+s.hold.ID+"?at_most=1ms").StatusCode == 410 })
		},
		"the gateway is killed": func(s scene) { s.g.Kill() },
		"the gateway is stopped": func(s scene) {
			s.g.Signal(syscall.SIGTERM)
			s.stream.ends("unavailable")
		},
		"the gateway is stopped twice": func(s scene) {
			s.g.Signal(syscall.SIGTERM)
			s.stream.ends("unavailable")
			s.g.Signal(os.Interrupt)
		},
		"the gateway is cut off": func(s scene) {
			s.proxy.Drop(cell.BothWays)
			s.stream.ends("lock_lost")
			s.g.get("/v1/holds/" + s.hold.ID).is(410)
		},
		"the lock is forced": func(s scene) {
			got(s.admin.ForceRelease(cell.Context(s.t), "/l"))(s.t)
			s.stream.ends("lock_lost")
			s.g.get("/v1/holds/" + s.hold.ID).is(410)
		},
		"the session is expired": func(s scene) {
			expireOthers(s.t, s.admin)
			s.stream.ends("lock_lost")
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := cell.Start(t, cell.Options{Replicas: 1})
			s, address := scene{t: t, admin: c.Connect(client.Options{})}, c.Members[0].Socket
			if name == "the gateway is cut off" {
				s.proxy = c.Members[0].SocketProxy()
				address = s.proxy.Address
			}
			s.g = startHTTP(t, c.Tool, "--cell", address, "--lease", "8s")
			s.stream = s.g.open("POST", "/v1/locks/l", "")
			s.hold = s.stream.expect("granted")
			next := cell.Background(func() (time.Time, error) {
				_, err := s.admin.Lock(cell.Context(t), "/l", client.LockOptions{})
				return time.Now(), err
			})
			awaitWaiters(t, s.admin, "/l", 1)
			until := s.g.promise(s.hold, 2*time.Second)
			fault(s)
			granted := got(next())(t)
			cell.Expect(t, !granted.Before(until), "the lock passed on %v before the promise was over", until.Sub(granted))
		})
	}
}

func TestSilentHolderIsEndedByItsTTLAndThenWaitedFor(t *testing.T) {
	_, s, g := start(t)
	sent := time.Now()
	silent := g.open("POST", "/v1/locks/l?ttl=50ms&lock_delay=1s", "")
	silent.expect("granted")
	silent.ends("lock_lost")
	cell.Lock(t, s, "/l", client.LockOptions{})
	cell.Expect(t, !time.Now().Before(sent.Add(time.Second)), "the lock passed on within its lock-delay")
}

func TestForcedHoldKeepsItsLockDelay(t *testing.T) {
	_, s, g := start(t)
	holder := g.open("POST", "/v1/locks/l?lock_delay=1s", "")
	holder.expect("granted")
	sent := time.Now()
	got(s.ForceRelease(cell.Context(t), "/l"))(t)
	holder.ends("lock_lost")
	cell.Lock(t, s, "/l", client.LockOptions{})
	cell.Expect(t, !time.Now().Before(sent.Add(time.Second)), "the lock passed on within its lock-delay")
}

func TestHoldLastsThroughAFailOver(t *testing.T) {
	t.Parallel()
	c := cell.Start(t, cell.Options{})
	g := startHTTP(t, c.Tool, "--lease", "60s")
	holder := g.open("POST", "/v1/locks/l", "")
	hold := holder.expect("granted")
	c.Master().Kill()
	c.Master()
	g.do("PUT", "/v1/files/f", "1", "Chubby-Sequencer", hold.Sequencer).is(200)
	g.promise(hold, time.Second)
	g.do("DELETE", "/v1/holds/"+hold.ID, "").is(204)
	holder.ends("closed")
	g.Signal(syscall.SIGTERM)
	cell.Expect(t, g.Wait().Code == 0, "stopping is a failure")
}
