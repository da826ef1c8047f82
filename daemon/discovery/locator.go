package discovery

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"chubby/internal/pki"
	"chubby/internal/wait"
	"chubby/internal/wire"
	"chubby/membership"
)

const firstLocatePause = 20 * time.Millisecond

// Locator finds the master without Raft. It asks every replica who leads, and believes the highest term.
type Locator struct {
	peers           *Peers
	master          *MasterView
	moreRevocations chan struct{}
	keys            atomic.Uint64 // the highest that a replica has announced; set under mu
	keysChanged     wait.Signal
	cancel          context.CancelFunc
	running         sync.WaitGroup

	mu      sync.Mutex                // guards reports, and is held while master is set from them
	reports map[string]*wire.Redirect // by the replicas that are in reach
}

// StartLocator keeps master up to date until Stop.
func StartLocator(peers *Peers, master *MasterView) *Locator {
	ctx, cancel := context.WithCancel(context.Background())
	l := &Locator{peers: peers, master: master, moreRevocations: make(chan struct{}, 1), cancel: cancel, reports: map[string]*wire.Redirect{}}
	l.running.Go(func() { l.followReplicas(ctx) })
	return l
}

// Stop returns once the locator no longer touches the view. It may be repeated.
func (l *Locator) Stop() {
	l.cancel()
	l.running.Wait()
}

// MoreRevocations is ready when a replica has said that it knows of more revocations than this member.
func (l *Locator) MoreRevocations() <-chan struct{} { return l.moreRevocations }

// Keys returns the highest wire.Redirect.Keys so far, and a channel that is closed when that rises.
func (l *Locator) Keys() (uint64, <-chan struct{}) {
	changed := l.keysChanged.Next()
	return l.keys.Load(), changed
}

// followReplicas keeps one goroutine in follow for each replica that gossip knows.
func (l *Locator) followReplicas(ctx context.Context) {
	following := map[membership.Member]context.CancelFunc{}
	for ctx.Err() == nil {
		changed := l.peers.config.Gossip.ReplicasChanged()
		wanted := map[membership.Member]bool{}
		for _, replica := range l.peers.OtherReplicas() {
			replica.Alive = false // a replica is followed whether or not gossip thinks it alive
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

func (l *Locator) follow(ctx context.Context, replica membership.Member) {
	for pause := firstLocatePause; ; pause = min(2*pause, l.peers.config.Gossip.Stretch(l.peers.config.AnswerTimeout/2)) {
		if l.locate(ctx, replica) {
			pause = firstLocatePause
		}
		if !wait.Sleep(ctx, max(pause, l.peers.config.Gossip.Stretch(firstLocatePause))) {
			return
		}
	}
}

// locate takes a replica's word until the connection breaks or falls silent, and reports whether it answered.
func (l *Locator) locate(ctx context.Context, replica membership.Member) (answered bool) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	silence := time.AfterFunc(4*l.peers.config.AnswerTimeout, cancel)
	defer silence.Stop()
	conn, err := l.peers.config.Port.Dial(ctx, replica.Address, pki.ServiceRelay, replica.ID)
	if err != nil {
		return false
	}
	link := wire.NewLink(conn)
	go l.keepAsking(ctx, link, silence)
	key := replica.ID + replica.Address
	defer l.report(key, nil)
	for {
		message, err := l.peers.receive(link)
		if err != nil {
			return answered
		}
		if redirect := message.GetRedirect(); redirect != nil {
			answered = true
			silence.Stop()
			l.report(key, redirect)
		}
	}
}

// keepAsking repeats the question. A replica tells of each change unasked, but then a link that had died
// would look like a cell in which nothing changes.
func (l *Locator) keepAsking(ctx context.Context, link *wire.Link, silence *time.Timer) {
	defer link.Close()
	timeout := l.peers.config.AnswerTimeout
	for stream := uint32(1); ; stream++ {
		sayHello(link, stream, &wire.Hello{Locate: true})
		if !wait.Sleep(ctx, l.peers.config.Gossip.Stretch(2*timeout)) {
			return
		}
		if link.Forward(stream, nil); silence.Stop() { // the last question is still unanswered
			return
		}
		silence.Reset(2 * timeout)
	}
}

// report records what a replica says, or with nil that it is out of reach.
func (l *Locator) report(key string, redirect *wire.Redirect) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.reports[key] = redirect; redirect == nil {
		delete(l.reports, key)
	}
	current, _ := l.master.Get()
	l.master.set(likeliestMaster(l.reports, current))
	if redirect.GetKeys() > l.keys.Load() {
		l.keys.Store(redirect.Keys)
		l.keysChanged.Fire()
	}
	if redirect.GetRevocations() > l.peers.config.Revoked.Count() {
		wait.Wake(l.moreRevocations)
	}
}

// likeliestMaster picks the highest term. Replicas may know that master under different addresses. The current
// one then wins, so that the relay does not reconnect for nothing.
func likeliestMaster(reports map[string]*wire.Redirect, current *wire.Redirect) *wire.Redirect {
	best := &wire.Redirect{}
	for _, r := range reports {
		if r.Address != "" && (r.Term > best.Term || r.Term == best.Term && r.Address == current.Address) {
			best = &wire.Redirect{Member: r.Member, Address: r.Address, Term: r.Term}
		}
	}
	return best
}
