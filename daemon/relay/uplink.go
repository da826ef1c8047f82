package relay

import (
	"context"
	"math"
	"sync"
	"time"

	"chubby/internal/wait"
	"chubby/internal/wire"
)

// controlStream is the first of each uplink.
const controlStream = 1

// stream is this side of one stream of an uplink.
type stream interface {
	// deliver takes one message from the master. A small payload is valid only during the call.
	deliver(payload []byte)
	// end says that the master closed the stream or, if broken, that the uplink has gone.
	end(broken bool)
}

// uplink is the one link to the master.
type uplink struct {
	relay     *Relay
	route     Route
	link      *wire.Link
	term      uint64 // the master's; 0 unless the link is shared
	since     time.Time
	roundTrip time.Duration   // of its greeting, or of the last probe
	ctx       context.Context // ends with the link
	cancel    context.CancelFunc
	asked     chan struct{} // owed has been set
	bulk      sync.Mutex    // guards nothing; see passMessages

	streams  map[uint32]stream
	windows  map[askLane]*askWindow // nil once it has ended
	last     uint32
	owed     bool      // something has gone out that calls for an answer, and nothing has come since
	probedAt time.Time // zero unless a probe has gone out, and nothing has come since
	through  uint64    // every subscription has been sent its events up to this log index
}

func newUplink(r *Relay, route Route) *uplink {
	u := &uplink{
		relay: r, route: route, link: wire.NewLink(route.Conn), since: time.Now(), asked: make(chan struct{}, 1),
		streams: map[uint32]stream{}, windows: map[askLane]*askWindow{}, last: controlStream,
	}
	u.ctx, u.cancel = wait.UntilClosed(r.ctx, route.Changed)
	context.AfterFunc(u.ctx, u.link.Close)
	return u
}

func (u *uplink) isShared() bool { return u.term != 0 }

func helloMessage(hello *wire.Hello) *wire.ClientMessage {
	return &wire.ClientMessage{Body: &wire.ClientMessage_Hello{Hello: hello}}
}

// decode returns nil for a payload that makes no sense.
func decode(payload []byte) *wire.ServerMessage {
	if m, err := wire.DecodeServerMessage(payload); err == nil {
		return m
	}
	return nil
}

// open starts a stream with its first message, and returns its number. That message never waits its turn, since
// the master ignores one whose number is below an earlier one's. Call it only on the relay's present uplink.
func (u *uplink) open(s stream, first *wire.ClientMessage) uint32 {
	if u.last++; u.last > math.MaxUint32/2 { // long before the numbers could start again
		u.cancel()
	}
	u.streams[u.last] = s
	u.ask(u.last, first)
	return u.last
}

// ask sends a message that calls for an answer, ahead of all that wait their turn.
func (u *uplink) ask(number uint32, m *wire.ClientMessage) {
	u.link.Send(number, m)
	u.expectAnswer()
}

func (u *uplink) expectAnswer() {
	if !u.owed {
		u.owed = true
		wait.Wake(u.asked)
	}
}

// awaitBacklog holds up a principal whose calls come faster than the link takes them. Small edits need no room, so a
// few such principals could together fill the link, which would close for everybody. So each may have only a third
// as much waiting as the link has left. It does not need the mutex.
func (u *uplink) awaitBacklog(principal string) {
	if u.link.Backlog(principal) > 0 {
		u.link.WaitBacklog(principal, (wire.MaxUnsentBytes-u.link.Unsent())/3)
	}
}

// hangUp closes a stream from this side, after what its owner has sent on it.
func (u *uplink) hangUp(owner string, number uint32) {
	if u.streams[number] != nil {
		delete(u.streams, number)
		u.link.ForwardAs(owner, number, nil)
	}
}

// receive hands out the master's frames until the link ends. It takes the mutex.
func (u *uplink) receive() error {
	for {
		number, payload, err := u.link.Receive()
		if err != nil || number == 0 && len(payload) == 0 {
			return err
		}
		u.relay.mu.Lock()
		if u.owed = false; !u.probedAt.IsZero() {
			u.noteRoundTrip(u.probedAt)
			u.probedAt = time.Time{}
			u.relay.answerPings()
		}
		switch s := u.streams[number]; {
		case s == nil:
		case len(payload) > 0:
			s.deliver(payload)
		default:
			delete(u.streams, number)
			s.end(false)
		}
		u.relay.mu.Unlock()
	}
}

// noteRoundTrip keeps a far or slow master from being taken for a silent one.
func (u *uplink) noteRoundTrip(began time.Time) {
	u.roundTrip = min(time.Since(began), 5*u.relay.config.timing.probe)
}

func (u *uplink) close() {
	u.cancel()
	streams := u.streams
	u.streams = nil
	u.closeWindows()
	for _, s := range streams {
		s.end(true)
	}
}

// staysSilent waits until a whole interval has passed in which an answer was owed and not a byte came, and reports false if
// none is owed before then. On a slow link the question may still be queueing behind a large message, so the interval also
// starts again while the connection is taking that. It takes the mutex.
func (u *uplink) staysSilent(ctx context.Context, interval time.Duration) bool {
	const looks = 4
	for silentLooks := 0; silentLooks < looks; {
		arrivals := u.link.Arrivals()
		departures, backlogged := u.link.Departures()
		if !wait.Sleep(ctx, interval/looks) {
			return false
		}
		u.relay.mu.Lock()
		owed := u.owed
		u.relay.mu.Unlock()
		if !owed {
			return false
		}
		silentLooks++
		if now, _ := u.link.Departures(); u.link.Arrivals() != arrivals || backlogged && now != departures {
			silentLooks = 0
		}
	}
	return true
}

// probe asks something that a master of any version answers at once, and reports whether the uplink is still in
// use. It takes the mutex.
func (u *uplink) probe() bool {
	u.relay.mu.Lock()
	defer u.relay.mu.Unlock()
	if u.relay.uplink != u {
		return false
	}
	p := &probe{uplink: u}
	u.probedAt, p.number = time.Now(), u.open(p, helloMessage(&wire.Hello{Version: wire.Version, Locate: true}))
	return true
}

type probe struct {
	uplink *uplink
	number uint32
}

func (p *probe) deliver([]byte) { p.uplink.hangUp("", p.number) }
func (p *probe) end(bool)       {}

// control is the stream that a shared link has for the relay itself.
type control struct{ uplink *uplink }

func (c control) deliver(payload []byte) {
	switch r := c.uplink.relay; m := decode(payload).GetBody().(type) {
	case *wire.ServerMessage_Renewals:
		r.keepAlives.onRenewals(c.uplink, m.Renewals)
	case *wire.ServerMessage_CacheRenewal:
		r.caches.onRenewal(time.Duration(m.CacheRenewal.GetStamp()))
	case *wire.ServerMessage_Invalidate:
		r.caches.onInvalidate(c.uplink, m.Invalidate)
	}
}

func (c control) end(bool) { c.uplink.cancel() }
