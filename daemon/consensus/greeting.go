package consensus

import (
	"errors"
	"fmt"

	"chubby/internal/wait"
)

// greeting is what two members tell each other of themselves: see runs.go. It is appended to a termRequest and
// its response, where a member of version 1 ignores it. Such a member sends none, which reads as the zero greeting.
type greeting struct {
	self     record
	runState runState

	yours     record   // what the sender remembers of the receiver
	matched   position // how much of the sender's log the receiver acknowledged, and in which of the sender's terms
	checked   run      // the last yours.run that the sender has heard on this connection, and checked its folder against
	objection objection
}

// runState is how far a run may be relied on.
type runState uint8

const (
	ordinary   runState = iota
	recovering          // it is in no quorum, and the others go on remembering the run whose data it lacks
	rejoining           // it is still in no quorum, but has reached one, and asks to be remembered in place of that run
)

// objection is the sender's opinion of the run that it is talking to.
type objection uint8

const (
	noObjection objection = iota
	greetAgain            // it is new, and must first check its folder against the sender's record of it
	duplicate             // another run of the same member answers the sender
)

var (
	errDuplicate = errors.New("two processes are running as that member, and this is the one that was refused")
	errReplaced  = errors.New("another run of that member has taken this one's place")
)

// contact is what a peer's greetings have told.
type contact struct {
	nonce    uint64 // of the one run that this member talks to
	runState runState
	known    record // of the last run that was not recovering, which need not be that one
	knowsUs  run    // the run of this member that it remembers
}

func (p *peer) lastContact() contact {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.contact
}

func (p *peer) record() record { return p.lastContact().known }

// greeting says what this member is, and what it remembers of the peer.
func (p *peer) greeting(checked run, v objection) greeting {
	n := p.node
	g := greeting{self: record{n.book.Load().run(), n.raft.CurrentTerm(), n.committedIndex()}, runState: n.runState(), checked: checked, objection: v}
	p.mu.Lock()
	defer p.mu.Unlock()
	if g.yours = p.contact.known; p.contact.runState == ordinary { // a copy may have stored entries that the original never had
		g.matched = position{p.progress.term, p.progress.matchIndex}
	}
	return g
}

// greet sends a greeting and returns the answer.
func (p *peer) greet(c *conn, checked run, v objection) (greeting, error) {
	var response termResponse
	err := c.exchange(kindTerm, &termRequest{p.greeting(checked, v)}, &response, nil)
	return response.greeting, err
}

// exchangeGreetings begins a connection that this member has dialled. That takes one exchange, or two the first time
// that a run meets the peer: it must hear what is remembered of it before it can say whether it may be relied on.
func (p *peer) exchangeGreetings(c *conn) error {
	var checked run
	for range 3 { // the third is for a record that changed between the first two
		theirs, err := p.greet(c, checked, noObjection)
		if err != nil {
			return err
		}
		checked = theirs.yours.run
		v, err := p.takeGreeting(theirs)
		switch {
		case err != nil:
			return err
		case v == duplicate:
			_, _ = p.greet(c, checked, duplicate) // it stops, and does not answer
			return errDuplicate
		case v == noObjection && theirs.objection == noObjection:
			c.greeted, c.nonce = true, theirs.self.run.nonce
			return nil
		}
	}
	return errReplaced
}

// answerGreeting takes a greeting on a connection that the peer has dialled, and returns the answer.
func (p *peer) answerGreeting(c *conn, theirs greeting) (greeting, error) {
	v, err := p.takeGreeting(theirs)
	c.greeted, c.nonce = v == noObjection, theirs.self.run.nonce
	return p.greeting(theirs.yours.run, v), err
}

// isCurrentRun reports whether a connection is to the run that this member talks to.
func (p *peer) isCurrentRun(c *conn) bool { return c.greeted && c.nonce == p.lastContact().nonce }

// takeGreeting takes in a greeting, and decides whether to talk to the run that sent it.
func (p *peer) takeGreeting(g greeting) (objection, error) {
	n := p.node
	g = p.credible(g)
	if g.objection == duplicate {
		n.stopAsCopy()
		return duplicate, ErrStopped
	}
	if err := n.checkOwnFolder(p.id, g); err != nil || p.takeRoutineGreeting(g) {
		return noObjection, err
	}
	if p.accepting.Acquire(n.ctx, 1) != nil {
		return noObjection, ErrStopped
	}
	defer p.accepting.Release(1)
	before, newcomer := p.lastContact(), g.self.run.nonce
	if newcomer != before.nonce {
		if newcomer != 0 && newcomer != before.known.run.nonce && g.checked != before.known.run {
			return greetAgain, nil
		}
		if !p.givesWayTo(g) {
			return duplicate, nil
		}
	}
	return noObjection, p.acceptRun(g)
}

// credible returns a greeting without what it says of this member, if it comes from a copy that will be refused.
//
// An operator starts copies of all three folders somewhere else, as a drill, and later one of them by mistake
// beside the real cell. That copy remembers runs of the others which the real ones never had. If they believed
// it, both would think that they had gone back in time, and the cell would have no quorum left.
func (p *peer) credible(g greeting) greeting {
	if g.self.run.nonce != p.lastContact().nonce {
		if incumbent, answers := p.ping(noObjection); answers && incumbent.runState == ordinary {
			g.yours, g.matched, g.objection = record{}, position{}, noObjection
		}
	}
	return g
}

// givesWayTo decides between the run that this member talks to and another. After a restart the earlier one is
// gone, and its connection closed or long silent, so this takes no time. If it answers, two processes run as one
// member. The newcomer is then refused, unless it alone has a sound folder.
func (p *peer) givesWayTo(newcomer greeting) bool {
	nonce := newcomer.self.run.nonce
	again := p.refused != nil && *p.refused == nonce
	// A copy that was refused is stopping, but has other connections under way. It must not get in on one of
	// those, should the original fail to answer just then.
	if again && nonce != 0 {
		return false
	}
	incumbent, answers := p.ping(noObjection)
	if !answers {
		return true
	}
	givesWay := incumbent.runState != ordinary && newcomer.runState == ordinary
	if givesWay {
		p.ping(duplicate)
	} else {
		p.refused = &nonce
	}
	if !again { // a copy of version 1 cannot be told to stop and keeps trying, so it is logged only once
		p.node.config.Logger.Warn("two processes are running as one member, from copies of its data folder; refusing one", "member", p.id)
	}
	return givesWay
}

// acceptRun makes a run the one that this member talks to, and remembers it durably if it is to be relied on.
func (p *peer) acceptRun(g greeting) error {
	remember := g.replaces(p.record())
	if remember {
		if err := p.node.editBook(func(b *runBook) { b.others[p.id] = g.self }); err != nil {
			return fmt.Errorf("remember a member's run: %w", err)
		}
	}
	p.mu.Lock()
	if p.contact.runState != ordinary {
		p.progress.matchIndex = 0
	}
	if p.contact.nonce = g.self.run.nonce; remember {
		p.contact.known = g.self
	}
	p.mu.Unlock()
	p.takeRoutineGreeting(g)
	p.retryNow.Fire()
	wait.Wake(p.node.pingDue)
	return nil
}

// replaces reports whether the sender's run is to be remembered in place of another.
//
// A run that is merely recovering is not. An operator may restore a volume by mistake, and then put the true
// folder back. That folder then still matches what the others remember, and needs no recovery.
func (g greeting) replaces(known record) bool {
	r := g.self.run
	return r.nonce != 0 && g.runState != recovering && (r.nonce != known.run.nonce || r.number > known.run.number)
}

// takeRoutineGreeting takes in a greeting that needs no decision and no write, and reports whether this was one.
func (p *peer) takeRoutineGreeting(g greeting) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	c := &p.contact
	if g.self.run.nonce != c.nonce || g.replaces(c.known) {
		return false
	}
	switch {
	case c.runState == ordinary && g.runState != ordinary:
		p.progress.matchIndex = 0 // its folder has gone back, so it may have lost what it acknowledged
	case c.runState != ordinary && g.runState == ordinary:
		p.retryNow.Fire()
	}
	c.runState, c.known, c.knowsUs = g.runState, c.known.raised(g.self), g.yours.run
	return true
}
