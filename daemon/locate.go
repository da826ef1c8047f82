package daemon

import (
	"context"
	"sync"
	"time"

	"chubby/internal/pki"
	"chubby/internal/wire"
	"chubby/membership"
)

const firstLocatePause = 20 * time.Millisecond

// locator finds the master without Raft. It asks every replica who leads, and believes the highest term.
type locator struct {
	*member
	behind  chan struct{} // holds a token when a replica knows of more revocations
	running sync.WaitGroup

	mu      sync.Mutex
	reports map[string]*wire.Redirect // by the replicas that are in reach
}

func newLocator(m *member) *locator {
	return &locator{member: m, behind: make(chan struct{}, 1), reports: map[string]*wire.Redirect{}}
}

// start keeps the member's view of the master up to date, until what it returns is called.
func (l *locator) start() (stop func()) {
	ctx, cancel := context.WithCancel(l.ctx)
	l.running.Go(func() { l.followReplicas(ctx) })
	return func() {
		cancel()
		l.running.Wait()
	}
}

// followReplicas keeps one follower for each replica that gossip knows.
func (l *locator) followReplicas(ctx context.Context) {
	following := map[membership.Member]context.CancelFunc{}
	for ctx.Err() == nil {
		changed := l.gossip.Changed()
		wanted := map[membership.Member]bool{}
		for _, replica := range l.otherReplicas() {
			replica.Alive = false // gossip's opinion does not count
			if wanted[replica] = true; following[replica] == nil {
				ctx, cancel := context.WithCancel(ctx)
				following[replica] = cancel
				l.running.Go(func() { l.follow(ctx, replica) })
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
		case <-ctx.Done():
		}
	}
}

func (l *locator) follow(ctx context.Context, replica membership.Member) {
	for pause := firstLocatePause; ; pause = min(2*pause, l.answersWithin()/2) {
		if l.locate(ctx, replica) {
			pause = firstLocatePause
		}
		if !sleep(ctx, pause) {
			return
		}
	}
}

// locate takes a replica's word until the connection breaks or falls silent, and reports whether it answered.
func (l *locator) locate(ctx context.Context, replica membership.Member) (answered bool) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	silence := time.AfterFunc(4*l.answersWithin(), cancel)
	defer silence.Stop()
	conn, err := l.port.Dial(ctx, replica.Address, pki.ServiceRelay, replica.ID)
	if err != nil {
		return false
	}
	link := wire.NewLink(conn)
	go l.keepAsking(ctx, link)
	key := replica.ID + replica.Address
	defer l.report(key, nil)
	for {
		message, err := l.receive(link)
		if err != nil {
			return answered
		}
		if redirect := message.GetRedirect(); redirect != nil {
			answered = true
			silence.Reset(4 * l.answersWithin())
			l.report(key, redirect)
		}
	}
}

// keepAsking renews the question, although changes come unasked: the answers show that the link works.
func (l *locator) keepAsking(ctx context.Context, link *wire.Link) {
	defer link.Close()
	for stream := uint32(1); ; stream++ {
		sayHello(link, stream, &wire.Hello{Locate: true})
		if !sleep(ctx, 2*l.answersWithin()) {
			return
		}
		link.Forward(stream, nil)
	}
}

// report records what a replica says, or with nil that it is out of reach.
func (l *locator) report(key string, redirect *wire.Redirect) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.reports[key] = redirect; redirect == nil {
		delete(l.reports, key)
	}
	current, _ := l.master.get()
	l.master.set(likeliestMaster(l.reports, current))
	if redirect.GetRevocations() > uint64(len(*l.revoked.Load())) {
		select {
		case l.behind <- struct{}{}:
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
