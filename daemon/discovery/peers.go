// Package discovery knows who the master is and where the replicas are, and asks them.
//
// Gossip (package membership) gives the replicas' addresses, and Peers reaches them. A MasterView holds who
// the master is, and one of two things keeps it up to date:
//
//   - A Locator asks every replica. It is for an agent, and for a replica that is still reading its data.
//   - A Tracker follows this member's own Raft. It is for a running replica.
//
// All of this is only a hint for dialling. Every connection checks which member it has reached, and a
// master proves that it is one by a quorum round.
package discovery

import (
	"context"
	"errors"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"chubby/daemon/port"
	"chubby/internal/pki"
	"chubby/internal/resolve"
	"chubby/internal/wait"
	"chubby/internal/wire"
	"chubby/membership"
)

const (
	maxProbeRounds  = 4 // that run at once
	prepareInterval = 10 * time.Second
)

// Config is what Peers needs of its member.
type Config struct {
	Self    string // this member's ID
	Port    *port.Port
	Gossip  *membership.Gossip
	Revoked *port.Revocations
	// AnswerTimeout is how long another member may take to answer before it counts as out of reach.
	AnswerTimeout time.Duration
	// Removed is called when a replica has refused this member's certificate. A replica does that only
	// once the member's removal is committed, or its key has been replaced.
	Removed func()
}

// Peers reaches the cell's replicas. It is safe for concurrent use.
type Peers struct {
	config    Config
	probing   *semaphore.Weighted
	lastProbe atomic.Pointer[probeRound]
	detours   atomic.Uint64 // that have been tried
}

type probeRound struct {
	began     time.Time
	answering map[string]bool
}

// NewPeers starts nothing.
func NewPeers(config Config) *Peers {
	return &Peers{config: config, probing: semaphore.NewWeighted(maxProbeRounds)}
}

// Replicas lists those that gossip has heard of, alive or not.
func (p *Peers) Replicas() []membership.Member { return p.config.Gossip.Replicas() }

// OtherReplicas is Replicas without this member.
func (p *Peers) OtherReplicas() []membership.Member {
	return slices.DeleteFunc(p.Replicas(), func(m membership.Member) bool { return m.ID == p.config.Self })
}

// PrepareNames has each replica's name looked up before it is needed, until ctx ends. Two followers may
// never dial each other until the master's host is gone, and that may have been the name server too.
func (p *Peers) PrepareNames(ctx context.Context) {
	for ctx.Err() == nil {
		changed := p.config.Gossip.ReplicasChanged()
		for _, replica := range p.OtherReplicas() {
			resolve.Prepare(replica.Address)
		}
		wait.SleepOrWake(ctx, prepareInterval, changed)
	}
}

// DialMaster connects a relay to another member that is the master. It gives up when changed is closed.
func (p *Peers) DialMaster(ctx context.Context, master *wire.Redirect, changed <-chan struct{}) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, 4*p.config.AnswerTimeout)
	defer cancel()
	ctx, end := wait.UntilClosed(ctx, changed)
	defer end()
	return p.config.Port.Dial(ctx, master.Address, pki.ServiceRelay, master.Member)
}

// Ask says one Hello to a replica, on a connection of its own, and returns the first answer.
func (p *Peers) Ask(ctx context.Context, id, address string, hello *wire.Hello) (*wire.ServerMessage, error) {
	conn, err := p.config.Port.Dial(ctx, address, pki.ServiceRelay, id)
	if err != nil {
		return nil, err
	}
	link := wire.NewLink(conn)
	defer link.Close()
	defer context.AfterFunc(ctx, link.Close)()
	sayHello(link, 1, hello)
	return p.receive(link)
}

func sayHello(link *wire.Link, stream uint32, hello *wire.Hello) {
	hello.Version = wire.Version
	link.Send(stream, &wire.ClientMessage{Body: &wire.ClientMessage_Hello{Hello: hello}})
}

// receive returns a replica's next message, on whichever stream.
func (p *Peers) receive(link *wire.Link) (*wire.ServerMessage, error) {
	_, payload, err := link.Receive()
	if errors.Is(pki.Explain(err), pki.ErrRefused) {
		p.config.Removed()
	}
	if err != nil {
		return nil, err
	}
	message := &wire.ServerMessage{}
	return message, message.UnmarshalVT(payload)
}

// AskDigest returns another replica's sum at a checkpoint, or nil if it does not answer.
func (p *Peers) AskDigest(ctx context.Context, id string, index uint64) []byte {
	address, _ := p.config.Gossip.Address(id)
	answer, _ := p.Ask(ctx, id, address, &wire.Hello{Digest: index})
	return answer.GetDigest().GetSum()
}

// AskVersions returns the newest cell version that each running replica can run, by ID. It asks them, and
// not gossip, since a replica that is down may come back with an older build.
func (p *Peers) AskVersions(ctx context.Context) map[string]uint32 {
	versions := map[string]uint32{p.config.Self: wire.NewestCellVersion}
	for id, answer := range p.askAll(ctx, p.config.AnswerTimeout) {
		versions[id] = answer.GetNewestVersion()
	}
	return versions
}

// Probe returns the IDs of the other replicas that answer now, in a map that must not be changed.
//
// During an outage a crowd may ask for the status, and each round of probes dials every replica. So callers
// queue, and one that has waited takes the result of any round that began after it asked.
func (p *Peers) Probe(ctx context.Context) map[string]bool {
	asked := time.Now()
	if p.probing.Acquire(ctx, 1) != nil {
		return nil
	}
	defer p.probing.Release(1)
	if round := p.lastProbe.Load(); round != nil && round.began.After(asked) {
		return round.answering
	}
	round := &probeRound{began: time.Now(), answering: map[string]bool{}}
	for id := range p.askAll(ctx, p.config.AnswerTimeout/2) {
		round.answering[id] = true
	}
	if ctx.Err() == nil {
		p.lastProbe.Store(round)
	}
	return round.answering
}

// askAll asks the other replicas side by side who the master is, and returns the answers by ID.
func (p *Peers) askAll(ctx context.Context, timeout time.Duration) map[string]*wire.Redirect {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	var (
		asking  sync.WaitGroup
		mu      sync.Mutex // guards answers
		answers = map[string]*wire.Redirect{}
	)
	for _, other := range p.OtherReplicas() {
		asking.Go(func() {
			if answer, err := p.Ask(ctx, other.ID, other.Address, &wire.Hello{Locate: true}); err == nil {
				mu.Lock()
				defer mu.Unlock()
				answers[other.ID] = answer.GetRedirect()
			}
		})
	}
	asking.Wait()
	return answers
}
