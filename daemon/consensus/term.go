package consensus

import (
	"context"
	"encoding/binary"
	"fmt"
	"math"
	"sync"
	"time"

	"github.com/hashicorp/raft"

	"chubby/internal/wait"
)

// Term is one Raft term in which this member leads. No two have the same number.
type Term struct {
	node   *Node
	number uint64
	began  time.Time
	ctx    context.Context
	end    context.CancelFunc
	slots  chan struct{}
	rounds rounds

	mu      sync.Mutex          // guards waiting
	waiting map[uint64]*pending // by proposal ID
}

// Proposal is an entry on its way. If the term ends first, its channels may never be closed.
type Proposal struct {
	// Stored is closed when this member's disk has the entry and could take the next. Where that says nothing
	// about the wait for the followers, as on a lone member, it is never closed. Nor may it be if the entry applies first.
	Stored <-chan struct{}
	// Applied is closed once the entry has been committed in this term and applied to this member's Machine.
	Applied <-chan struct{}
}

type pending struct {
	stored, applied chan struct{}
	began           time.Time
}

func newTerm(n *Node, number uint64) *Term {
	t := &Term{node: n, number: number, began: time.Now(), slots: make(chan struct{}, maxProposals), waiting: map[uint64]*pending{}}
	t.ctx, t.end = context.WithCancel(n.ctx)
	t.rounds.voters = map[string]*voterRounds{}
	return t
}

// Number is the Raft term.
func (t *Term) Number() uint64 { return t.number }

// Done is closed when the leadership ends or its hand-over begins.
func (t *Term) Done() <-chan struct{} { return t.ctx.Done() }

// Propose is Submit, and then waits until the entry has applied.
func (t *Term) Propose(data []byte) error {
	p, err := t.Submit(data)
	if err != nil {
		return err
	}
	select {
	case <-p.Applied:
	case <-t.Done():
	}
	if !wait.IsClosed(p.Applied) {
		return ErrNotLeader
	}
	return nil
}

// Submit puts data into the log, after whatever was submitted before. After an error the term is over. If the term ends
// before the entry has applied, the outcome is unknown: it may yet be applied, even under a later term.
// Data must never be changed again, nor exceed MaxEntryBytes. Empty data is committed but not shown to the Machine.
func (t *Term) Submit(data []byte) (Proposal, error) {
	if len(data) > MaxEntryBytes {
		t.node.resign(t)
		return Proposal{}, fmt.Errorf("a proposal of %d bytes is over the limit of %d", len(data), MaxEntryBytes)
	}
	select {
	case t.slots <- struct{}{}:
	case <-t.Done():
	}
	if t.ctx.Err() != nil {
		return Proposal{}, ErrNotLeader
	}
	id, p := t.node.proposals.Add(1), &pending{make(chan struct{}), make(chan struct{}), time.Now()}
	t.mu.Lock()
	t.waiting[id] = p
	t.mu.Unlock()
	// Raft's future is ignored: it can hang after a shutdown, and reports success after the Machine has panicked.
	// Instead the entry carries an ID, by which its proposal is found. Every failure ends the term.
	t.node.raft.ApplyLog(raft.Log{Data: data, Extensions: binary.AppendUvarint(nil, id)}, 0)
	return Proposal{Stored: p.stored, Applied: p.applied}, nil
}

// stored tells the proposers of entries that are on this member's disk.
func (t *Term) stored(logs []*raft.Log) {
	t.eachPending(logs, func(_ uint64, p *pending) { close(p.stored) })
}

// applied releases the proposers of entries that the Machine has applied.
func (t *Term) applied(logs []*raft.Log) {
	t.eachPending(logs, func(id uint64, p *pending) {
		delete(t.waiting, id)
		<-t.slots
		t.node.config.Observer.Committed(time.Since(p.began))
		close(p.applied)
	})
}

func (t *Term) eachPending(logs []*raft.Log, do func(id uint64, p *pending)) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, log := range logs {
		id, _ := binary.Uvarint(log.Extensions)
		if p := t.waiting[id]; p != nil && log.Term == t.number {
			do(id, p)
		}
	}
}

// Terms delivers each leadership of this member once the Machine has applied everything from earlier terms.
// One that is not taken before it ends is dropped. The channel is never closed.
func (n *Node) Terms() <-chan *Term { return n.terms }

// deliverTerm first commits an empty entry. Raft calls itself leader while the Machine may still be applying
// earlier terms' entries. Once this one has been applied, so have those.
func (n *Node) deliverTerm(t *Term) {
	if t.Propose(nil) != nil {
		return
	}
	select {
	case n.terms <- t:
	case <-t.Done():
	}
}

// observe runs on Raft's main loop, so a Term ends before Raft does anything as a follower.
func (n *Node) observe(o *raft.Observation) bool {
	switch event := o.Data.(type) {
	case raft.LeaderObservation:
		n.setLeader(string(event.LeaderID))
	case raft.RaftState:
		var t *Term
		if event == raft.Leader {
			t = newTerm(n, o.Raft.CurrentTerm())
		}
		if old := n.term.Swap(t); old != nil {
			old.end()
			n.awaitStored(math.MaxUint64)
		}
		switch {
		case t == nil || n.stopping.Load():
		case n.recovering.Load(): // it learnt that its folder had gone back while the votes were on their way
			n.resign(t)
		default:
			go n.deliverTerm(t)
		}
	}
	return false
}

// leads reports whether Raft may still send as the leader of term. During a hand-over it may, although the
// Term is done, since the successor needs the last entries.
func (n *Node) leads(term uint64) bool {
	t := n.term.Load()
	return t != nil && t.number == term && n.resigned.Load() != term
}

// resign ends a term without help from Raft's main loop, which may be stuck in a write. Heartbeats cease,
// so the others elect a leader, and Raft steps down when it finds that it has no quorum.
func (n *Node) resign(t *Term) {
	if t.ctx.Err() == nil {
		n.resigned.Store(t.number)
		t.end()
		n.leaderChanged.Fire()
	}
}

// checkTerm runs periodically on a leader.
func (n *Node) checkTerm(t *Term) {
	alone := len(n.voters()) == 1
	switch hung := n.diskHung(); {
	case hung && !alone && n.leads(t.number):
		n.config.Logger.Warn("the disk is not answering; stepping aside as master", "waited", n.config.Store.WriteStalledFor())
		n.resign(t)
	case n.leads(t.number) && n.needsRecoveringVoters(t):
		n.config.Logger.Warn("there is no quorum without the members that are catching up; stepping aside as master")
		n.resign(t)
	case !hung && alone && n.resigned.Load() == t.number && !n.recovering.Load():
		n.standForElection() // Raft never steps down as a lone voter, so only a new election ends the term that was resigned
	}
	t.advanceRounds() // the voters may have changed
}

func (n *Node) diskHung() bool { return n.config.Store.WriteStalledFor() >= n.config.stallLimit() }
