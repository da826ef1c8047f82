package daemon

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"chubby/daemon/relay"
	"chubby/internal/pki"
	"chubby/internal/wire"
	"chubby/membership"
)

// masterView is who leads, as far as this member knows. The zero value knows of nobody.
type masterView struct {
	mu      sync.Mutex
	current *wire.Redirect
	changed chan struct{}
}

// get returns a redirect that must not be changed, and a channel that is closed when it is out of date.
func (v *masterView) get() (*wire.Redirect, <-chan struct{}) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.current == nil {
		v.current, v.changed = &wire.Redirect{}, make(chan struct{})
	}
	return v.current, v.changed
}

// set has one caller at a time.
func (v *masterView) set(next *wire.Redirect) {
	old, _ := v.get()
	v.mu.Lock()
	defer v.mu.Unlock()
	v.current = next
	if next.Member != old.Member || next.Address != old.Address || next.Term != old.Term || next.Revocations != old.Revocations {
		close(v.changed)
		v.changed = make(chan struct{})
	}
}

// awaitMaster blocks until a master and its address are known.
func (m *member) awaitMaster(ctx context.Context) (*wire.Redirect, <-chan struct{}, error) {
	for {
		master, changed := m.master.get()
		if master.Address != "" {
			return master, changed, nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return nil, nil, ctx.Err()
		}
	}
}

// routeTo connects to another member that is the master. It gives up once that may have changed.
func (m *member) routeTo(ctx context.Context, master *wire.Redirect, changed <-chan struct{}) (relay.Route, error) {
	ctx, cancel := context.WithTimeout(ctx, 4*m.answersWithin())
	defer cancel()
	go func() {
		select {
		case <-changed:
			cancel()
		case <-ctx.Done():
		}
	}()
	conn, err := m.port.Dial(ctx, master.Address, pki.ServiceRelay, master.Member)
	return relay.Route{Conn: conn, Changed: changed}, err
}

// ask says one Hello to a replica, on a connection of its own, and returns the first answer.
func (m *member) ask(ctx context.Context, id, address string, hello *wire.Hello) (*wire.ServerMessage, error) {
	conn, err := m.port.Dial(ctx, address, pki.ServiceRelay, id)
	if err != nil {
		return nil, err
	}
	link := wire.NewLink(conn)
	defer link.Close()
	defer context.AfterFunc(ctx, link.Close)()
	sayHello(link, 1, hello)
	return m.receive(link)
}

func sayHello(link *wire.Link, stream uint32, hello *wire.Hello) {
	hello.Version = wire.Version
	link.Send(stream, &wire.ClientMessage{Body: &wire.ClientMessage_Hello{Hello: hello}})
}

// receive returns a replica's next message, on whichever stream. A replica turns away only a member
// whose removal is committed, so that ends this one.
func (m *member) receive(link *wire.Link) (*wire.ServerMessage, error) {
	_, payload, err := link.Receive()
	if errors.Is(pki.Explain(err), pki.ErrRefused) {
		m.failRemoved()
	}
	if err != nil {
		return nil, err
	}
	message := &wire.ServerMessage{}
	return message, message.UnmarshalVT(payload)
}

func (m *member) failRemoved() {
	m.fail(wire.Errorf(wire.Code_PERMISSION_DENIED,
		"the member %q was removed from its cell; to bring this host back, empty its data folder and join with a new invitation", m.self.Name))
}

// replicas lists those that gossip has heard of.
func (m *member) replicas() []membership.Member {
	return slices.DeleteFunc(m.gossip.Members(), func(other membership.Member) bool { return other.Role != pki.RoleReplica })
}

func (m *member) otherReplicas() []membership.Member {
	return slices.DeleteFunc(m.replicas(), func(other membership.Member) bool { return other.ID == m.self.ID })
}

// probes lets a crowd that asks for the status share rounds of probes, each of which dials every replica.
type probes struct {
	turns chan struct{} // one element for each round that is running
	last  atomic.Pointer[probeRound]
}

type probeRound struct {
	began     time.Time
	answering map[string]bool
}

// probeReplicas returns the IDs of the other replicas that answer now, in a map that must not be changed.
func (m *member) probeReplicas(ctx context.Context) map[string]bool {
	asked := time.Now()
	select {
	case m.probes.turns <- struct{}{}:
		defer func() { <-m.probes.turns }()
	case <-ctx.Done():
		return nil
	}
	round := m.probes.last.Load()
	if round == nil || !round.began.After(asked) {
		round = &probeRound{began: time.Now()}
		if round.answering = m.dialReplicas(ctx); ctx.Err() == nil {
			m.probes.last.Store(round)
		}
	}
	return round.answering
}

func (m *member) dialReplicas(ctx context.Context) map[string]bool {
	ctx, cancel := context.WithTimeout(ctx, m.answersWithin()/2)
	defer cancel()
	var (
		mu        sync.Mutex
		dialling  sync.WaitGroup
		answering = map[string]bool{}
	)
	for _, other := range m.otherReplicas() {
		dialling.Go(func() {
			_, err := m.ask(ctx, other.ID, other.Address, &wire.Hello{Locate: true})
			mu.Lock()
			defer mu.Unlock()
			answering[other.ID] = err == nil
		})
	}
	dialling.Wait()
	return answering
}
