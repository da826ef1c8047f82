package consensus

import (
	"errors"
	"fmt"

	"chubby/internal/wait"
)

// greeting trails a termRequest and its response, where a member of version 1 ignores it. Such a member sends
// none, which reads as the zero greeting.
type greeting struct {
	self     record
	standing standing

	yours   record   // what the sender remembers of the receiver
	matched position // how much of the sender's log the receiver acknowledged, and in which of the sender's terms
	checked run      // the last yours.run that the sender heard on this connection; standing allows for it
	verdict verdict
}

// standing is how far a run may be relied on.
type standing uint8

const (
	ordinary   standing = iota
	recovering          // it counts for nothing, and the others go on remembering the run that it lacks
	rejoining           // it still counts for nothing, but has found a quorum and asks to be remembered instead
)

// verdict is the sender's opinion of the run that it is talking to.
type verdict uint8

const (
	noObjection verdict = iota
	greetAgain          // it is new, and has yet to check its folder against the sender's memory
	duplicate           // another run of the same member answers the sender
)

var (
	errDuplicate = errors.New("two processes are running as that member, and this is the one that was refused")
	errReplaced  = errors.New("another run of that member has taken this one's place")
)

// contact is what a peer's greetings have told.
type contact struct {
	nonce    uint64 // of the one run that this member talks to
	standing standing
	known    record // of the last run that could be relied on, which need not be that one
	knowsUs  run    // the run of this member that it remembers
}

func (p *peer) lastContact() contact {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.contact
}

func (p *peer) record() record { return p.lastContact().known }

// greeting says what this member is, and what it remembers of the peer.
func (p *peer) greeting(checked run, v verdict) greeting {
	n := p.node
	g := greeting{self: record{n.book.Load().run(), n.raft.CurrentTerm(), n.committedIndex()}, standing: n.standing(), checked: checked, verdict: v}
	p.mu.Lock()
	defer p.mu.Unlock()
	if g.yours = p.contact.known; p.contact.standing == ordinary { // what a copy stored says nothing of the original
		g.matched = position{p.progress.term, p.progress.matchIndex}
	}
	return g
}

// greet sends a greeting and returns the answer.
func (p *peer) greet(c *conn, checked run, v verdict) (greeting, error) {
	var response termResponse
	err := c.exchange(kindTerm, &termRequest{p.greeting(checked, v)}, &response, nil)
	return response.greeting, err
}

// introduce begins a connection that this member has dialled. That takes one exchange, or two the first time
// that a run meets the peer: it must hear what is remembered of it before it can say whether it may be relied on.
func (p *peer) introduce(c *conn) error {
	var checked run
	for range 3 { // once more, in case a memory changed meanwhile
		theirs, err := p.greet(c, checked, noObjection)
		if err != nil {
			return err
		}
		checked = theirs.yours.run
		v, err := p.hear(theirs)
		switch {
		case err != nil:
			return err
		case v == duplicate:
			_, _ = p.greet(c, checked, duplicate) // it stops, and does not answer
			return errDuplicate
		case v == noObjection && theirs.verdict == noObjection:
			c.greeted, c.nonce = true, theirs.self.run.nonce
			return nil
		}
	}
	return errReplaced
}

// welcome takes a greeting on a connection that the peer has dialled, and returns the answer.
func (p *peer) welcome(c *conn, theirs greeting) (greeting, error) {
	v, err := p.hear(theirs)
	c.greeted, c.nonce = v == noObjection, theirs.self.run.nonce
	return p.greeting(theirs.yours.run, v), err
}

// speaksFor reports whether a connection is to the run that this member talks to.
func (p *peer) speaksFor(c *conn) bool { return c.greeted && c.nonce == p.lastContact().nonce }

// hear takes in a greeting, and decides whether to talk to the run that sent it.
func (p *peer) hear(g greeting) (verdict, error) {
	n := p.node
	if g.verdict == duplicate {
		n.stopAsCopy()
		return duplicate, ErrStopped
	}
	if err := n.checkOwnFolder(p.id, g); err != nil || p.refresh(g) {
		return noObjection, err
	}
	if p.admitting.Acquire(n.ctx, 1) != nil {
		return noObjection, ErrStopped
	}
	defer p.admitting.Release(1)
	before, newcomer := p.lastContact(), g.self.run.nonce
	if newcomer != before.nonce {
		if newcomer != 0 && newcomer != before.known.run.nonce && g.checked != before.known.run {
			return greetAgain, nil
		}
		if !p.givesWayTo(g) {
			return duplicate, nil
		}
	}
	return noObjection, p.admit(g)
}

// givesWayTo decides between the run that this member talks to and another. After a restart the earlier one is
// gone, and its connection closed or long silent, so this takes no time. If it answers, two processes run as one
// member. The newcomer is then refused, unless it alone has a sound folder.
func (p *peer) givesWayTo(newcomer greeting) bool {
	nonce := newcomer.self.run.nonce
	again := p.refused != nil && *p.refused == nonce
	if again && nonce != 0 {
		return false // on another of its connections; it is stopping, and must not slip in should the original falter
	}
	incumbent, answers := p.ping(noObjection)
	if !answers {
		return true
	}
	givesWay := incumbent.standing != ordinary && newcomer.standing == ordinary
	if givesWay {
		p.ping(duplicate)
	} else {
		p.refused = &nonce
	}
	if !again { // a copy of version 1 cannot be told, and keeps trying
		p.node.config.Logger.Warn("two processes are running as one member, from copies of its data folder; refusing one", "member", p.id)
	}
	return givesWay
}

// admit makes a run the one that this member talks to, and remembers it durably if it is to be relied on.
func (p *peer) admit(g greeting) error {
	remember := g.replaces(p.record())
	if remember {
		if err := p.node.editBook(func(b *runBook) { b.others[p.id] = g.self }); err != nil {
			return fmt.Errorf("remember a member's run: %w", err)
		}
	}
	p.mu.Lock()
	if p.contact.standing != ordinary {
		p.progress.matchIndex = 0
	}
	if p.contact.nonce = g.self.run.nonce; remember {
		p.contact.known = g.self
	}
	p.mu.Unlock()
	p.refresh(g)
	p.back.Fire()
	wait.Wake(p.node.newcomer)
	return nil
}

// replaces reports whether the sender's run is to be remembered in place of another. A run that is merely
// recovering is not. So a stray copy, or a restore that is undone, costs the true folder nothing.
func (g greeting) replaces(known record) bool {
	r := g.self.run
	return r.nonce != 0 && g.standing != recovering && (r.nonce != known.run.nonce || r.number > known.run.number)
}

// refresh takes in a greeting that needs no decision and no write, and reports whether this was one.
func (p *peer) refresh(g greeting) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	c := &p.contact
	if g.self.run.nonce != c.nonce || g.replaces(c.known) {
		return false
	}
	switch {
	case c.standing == ordinary && g.standing != ordinary:
		p.progress.matchIndex = 0 // it may have lost that
	case c.standing != ordinary && g.standing == ordinary:
		p.back.Fire()
	}
	c.standing, c.known, c.knowsUs = g.standing, c.known.raised(g.self), g.yours.run
	return true
}
