package daemon

import (
	"context"
	"net"
	"sync"
	"time"

	"chubby/daemon/relay"
	"chubby/internal/pki"
	"chubby/internal/wire"
	"chubby/membership"
)

const (
	firstLocatePause = 20 * time.Millisecond
	helloTimeout     = 10 * time.Second
)

// agent is a member that stores nothing. It asks every replica who leads, and believes the highest term.
type agent struct {
	*member
	behind chan struct{} // holds a token when a replica knows of more revocations

	mu      sync.Mutex
	reports map[string]*wire.Redirect // by the replicas that are in reach
}

func startAgent(m *member) (*agent, error) {
	if err := m.startNetwork(); err != nil {
		return nil, err
	}
	a := &agent{member: m, behind: make(chan struct{}, 1), reports: map[string]*wire.Redirect{}}
	m.tasks.Go(a.followReplicas)
	m.tasks.Go(a.learnRevocations)
	m.accept(pki.ServiceClient, a.serveClient)
	for _, service := range []string{pki.ServiceRelay, pki.ServiceRaft, pki.ServiceEnrol} {
		m.accept(service, func(conn net.Conn, _ pki.Identity) { conn.Close() })
	}
	return a, nil
}

// followReplicas keeps one follower for each replica that gossip knows.
func (a *agent) followReplicas() {
	following := map[membership.Member]context.CancelFunc{}
	for a.ctx.Err() == nil {
		changed := a.gossip.Changed()
		wanted := map[membership.Member]bool{}
		for _, replica := range a.otherReplicas() {
			replica.Alive = false // gossip's opinion does not count
			if wanted[replica] = true; following[replica] == nil {
				ctx, cancel := context.WithCancel(a.ctx)
				following[replica] = cancel
				a.tasks.Go(func() { a.follow(ctx, replica) })
			}
		}
		for replica, cancel := range following {
			if !wanted[replica] {
				cancel()
				delete(following, replica)
			}
		}
		select {
		case <-changed:
		case <-a.ctx.Done():
		}
	}
}

func (a *agent) follow(ctx context.Context, replica membership.Member) {
	for pause := firstLocatePause; ; pause = min(2*pause, a.answersWithin()/2) {
		if a.locate(ctx, replica) {
			pause = firstLocatePause
		}
		if !sleep(ctx, pause) {
			return
		}
	}
}

// locate takes a replica's word until the connection breaks or falls silent, and reports whether it answered.
func (a *agent) locate(ctx context.Context, replica membership.Member) (answered bool) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	silence := time.AfterFunc(4*a.answersWithin(), cancel)
	defer silence.Stop()
	conn, err := a.port.Dial(ctx, replica.Address, pki.ServiceRelay, replica.ID)
	if err != nil {
		return false
	}
	link := wire.NewLink(conn)
	go a.keepAsking(ctx, link)
	key := replica.ID + replica.Address
	defer a.report(key, nil)
	for {
		message, err := a.receive(link)
		if err != nil {
			return answered
		}
		if redirect := message.GetRedirect(); redirect != nil {
			answered = true
			silence.Reset(4 * a.answersWithin())
			a.report(key, redirect)
		}
	}
}

// keepAsking renews the question, although changes come unasked: the answers show that the link works.
func (a *agent) keepAsking(ctx context.Context, link *wire.Link) {
	defer link.Close()
	for stream := uint32(1); ; stream++ {
		sayHello(link, stream, &wire.Hello{Locate: true})
		if !sleep(ctx, 2*a.answersWithin()) {
			return
		}
		link.Forward(stream, nil)
	}
}

// report records what a replica says, or with nil that it is out of reach.
func (a *agent) report(key string, redirect *wire.Redirect) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.reports[key] = redirect; redirect == nil {
		delete(a.reports, key)
	}
	current, _ := a.master.get()
	a.master.set(likeliestMaster(a.reports, current))
	if redirect.GetRevocations() > uint64(len(*a.revoked.Load())) {
		select {
		case a.behind <- struct{}{}:
		default:
		}
	}
}

// likeliestMaster picks the highest term. Replicas may differ on its address; the current one wins a tie.
func likeliestMaster(reports map[string]*wire.Redirect, current *wire.Redirect) *wire.Redirect {
	best := &wire.Redirect{}
	for _, r := range reports {
		if r.Address != "" && (r.Term > best.Term || r.Term == best.Term && r.Address == current.Address) {
			best = &wire.Redirect{Member: r.Member, Address: r.Address, Term: r.Term}
		}
	}
	return best
}

func (a *agent) learnRevocations() {
	for {
		select {
		case <-a.behind:
			a.Status(a.ctx)
		case <-a.ctx.Done():
			return
		}
	}
}

// Route implements relay.Upstream.
func (a *agent) Route(ctx context.Context) (relay.Route, error) {
	master, changed, err := a.awaitMaster(ctx)
	if err != nil {
		return relay.Route{}, err
	}
	return a.routeTo(ctx, master, changed)
}

// serveClient answers a client on the network with the status, or sends it on to the master.
func (a *agent) serveClient(conn net.Conn, _ pki.Identity) {
	link := wire.NewLink(conn)
	defer link.Finish()
	_ = conn.SetReadDeadline(time.Now().Add(helloTimeout))
	var message wire.ClientMessage
	if _, payload, err := link.Receive(); err != nil || message.UnmarshalVT(payload) != nil {
		return
	}
	if message.GetHello().GetStatus() {
		link.Send(0, &wire.ServerMessage{Body: &wire.ServerMessage_Status{Status: a.Status(a.ctx)}})
		return
	}
	_ = conn.SetReadDeadline(time.Time{})
	gone := make(chan struct{})
	go func() {
		_, _, _ = link.Receive() // a client that has had no Welcome has nothing more to say
		close(gone)
	}()
	for {
		master, changed := a.master.get()
		link.Send(0, &wire.ServerMessage{Body: &wire.ServerMessage_Redirect{Redirect: master}})
		select {
		case <-changed:
		case <-gone:
			return
		}
	}
}
