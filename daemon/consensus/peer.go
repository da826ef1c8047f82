package consensus

import (
	"context"
	"errors"
	"io"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"chubby/internal/wait"
)

// peer is the way to one other member, and what is known about it.
type peer struct {
	node *Node
	id   string

	retryNow    wait.Signal // it may be reachable again
	stoodBehind wait.Signal // it stood for election with a shorter log than ours

	accepting *semaphore.Weighted // held while a new run of it is considered
	refused   *uint64             // the nonce of the last run that was refused; guarded by admitting
	pinged    atomic.Bool         // keepPinging is running
	pinging   *semaphore.Weighted // held while pingConn is in use
	pingConn  *conn               // for pings alone

	diallingAhead atomic.Bool // a connection is being made for requests that go ahead

	mu          sync.Mutex // guards the rest
	contact     contact
	idle        []*conn
	unreachable bool
	progress    progress
	appends     appends
}

// progress is what a follower has accepted from this member as leader in one term.
type progress struct {
	term       uint64
	matchIndex uint64
	answered   time.Time
}

func (n *Node) peer(id string) *peer {
	n.mu.Lock()
	defer n.mu.Unlock()
	p := n.peers[id]
	if p == nil {
		p = &peer{node: n, id: id, accepting: semaphore.NewWeighted(1), pinging: semaphore.NewWeighted(1)}
		p.contact.known = n.book.Load().others[id]
		n.peers[id] = p
	}
	return p
}

// Wake says that a member is back, so that whatever waits for it tries again now.
func (n *Node) Wake(id string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if p := n.peers[id]; p != nil {
		p.retryNow.Fire()
	}
}

// call makes one request. Calls run side by side, each on a connection of its own. A request may arrive twice.
func (p *peer) call(k kind, request, response any) error {
	if c := p.takeIdle(); c != nil {
		err := p.exchange(c, k, request, response, nil)
		// An idle connection may date from before the peer restarted, so most errors call for a new one.
		if err == nil || errors.Is(err, os.ErrDeadlineExceeded) || errors.Is(err, errRecovering) {
			return p.logReachability(err)
		}
	}
	return p.callOnNewConn(k, request, response, nil)
}

func (p *peer) callOnNewConn(k kind, request, response any, stream io.Reader) error {
	c, err := p.dial()
	if err == nil {
		err = p.exchange(c, k, request, response, stream)
	}
	return p.logReachability(err)
}

// dial returns a connection on which greetings have been exchanged.
func (p *peer) dial() (*conn, error) {
	n := p.node
	ctx, cancel := context.WithTimeout(n.ctx, n.config.ioTimeout())
	defer cancel()
	raw, err := n.config.Network.Dial(ctx, p.id)
	if err != nil {
		return nil, err
	}
	c := newConn(n.ctx, raw, n.config.ioTimeout())
	if err := p.exchangeGreetings(c); err != nil {
		c.close()
		return nil, err
	}
	return c, nil
}

func (p *peer) exchange(c *conn, k kind, request, response any, stream io.Reader) error {
	// A recovering member must not ask for votes or send entries. It may have learnt that it is one only from
	// the greeting on this very connection, so the check comes after the dialling.
	if p.node.recovering.Load() && k != kindTerm && k != kindSurvey {
		p.keepIdle(c)
		return errRecovering
	}
	err := errReplaced
	if p.isCurrentRun(c) {
		err = c.exchange(k, request, response, stream)
	}
	if err == nil && !p.isCurrentRun(c) {
		err = errReplaced
	}
	if err != nil {
		c.close()
		p.closeIdle()
		return err
	}
	p.keepIdle(c)
	return nil
}

func (p *peer) keepIdle(c *conn) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.idle) < maxIdleConns {
		p.idle = append(p.idle, c)
	} else {
		c.close()
	}
}

func (p *peer) takeIdle() *conn {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.idle) == 0 {
		return nil
	}
	c := p.idle[len(p.idle)-1]
	p.idle = p.idle[:len(p.idle)-1]
	return c
}

func (p *peer) closeIdle() {
	for c := p.takeIdle(); c != nil; c = p.takeIdle() {
		c.close()
	}
}

func (p *peer) isUnreachable() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.unreachable
}

// logReachability passes on a call's result, and logs only a change between failure and success.
func (p *peer) logReachability(err error) error {
	if errors.Is(err, errRecovering) {
		return err
	}
	p.mu.Lock()
	changed := p.unreachable != (err != nil)
	p.unreachable = err != nil
	p.mu.Unlock()
	switch {
	case !changed || p.node.ctx.Err() != nil:
	case err != nil:
		p.node.config.Logger.Warn("replica is unreachable", "member", p.id, "error", err)
	default:
		p.node.config.Logger.Info("replica is reachable again", "member", p.id)
		p.retryNow.Fire()
	}
	return err
}

// retryWhileLeading repeats try until it succeeds, the peer leaves the cell, or this member stops leading in term.
//
// If Raft saw the failures, it would back off for up to ten seconds, which nothing can cut short. A follower
// that had restarted would lag for that long, and restarting the next one would stall all writes.
func (p *peer) retryWhileLeading(term uint64, try func() error) error {
	n := p.node
	for pause := n.config.FailoverTimeout / 32; n.leads(term); pause = min(2*pause, n.config.FailoverTimeout/2) {
		back := p.retryNow.Next()
		err := try()
		if err == nil || !n.isServer(p.id) || !wait.SleepOrWake(n.ctx, pause, back) {
			return err
		}
	}
	return ErrNotLeader
}

func (p *peer) accepted(term, matchIndex uint64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if term == p.progress.term {
		matchIndex = max(matchIndex, p.progress.matchIndex)
	}
	if term >= p.progress.term {
		p.progress = progress{term, matchIndex, time.Now()}
	}
}

func (p *peer) progressIn(term uint64) progress {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.progress.term != term {
		return progress{}
	}
	return p.progress
}
