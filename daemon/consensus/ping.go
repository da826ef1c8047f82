package consensus

import (
	"time"

	"chubby/internal/wait"
)

// pingInterval is how often replicas greet each other, and how often each saves the marks that it has heard.
const pingInterval = time.Second

// pingServers starts to ping every replica that is not being pinged yet.
func (n *Node) pingServers() {
	for _, s := range n.configuration() {
		if id := string(s.ID); id != n.config.ID {
			if p := n.peer(id); !p.pinged.Swap(true) {
				n.tasks.Go(p.keepPinging)
			}
		}
	}
}

// announceStanding pings everyone now.
func (n *Node) announceStanding() {
	for _, p := range n.allPeers() {
		p.back.Fire()
	}
}

// keepPinging keeps a connection to the peer for as long as that is a replica. A new run of the peer is
// checked on this connection, and not by dialling, because the peer's address may by then be a copy's.
func (p *peer) keepPinging() {
	n := p.node
	defer p.pinged.Store(false)
	defer p.setLine(nil)
	for n.ctx.Err() == nil && n.isServer(p.id) {
		back := p.back.Next()
		if g, answers := p.ping(noObjection); answers {
			_, _ = p.hear(g) // an error has halted the node
		} else if c, err := p.dial(); err == nil {
			c.writeTimeout = n.config.stallLimit()
			p.setLine(c)
		} else {
			wait.Sleep(n.ctx, n.config.FailoverTimeout/8) // each end's dialling wakes the other
		}
		wait.SleepOrWake(n.ctx, pingInterval, back)
	}
}

// ping greets the run that this member talks to, if it has a connection to it.
func (p *peer) ping(v verdict) (g greeting, answers bool) {
	if p.pinging.Acquire(p.node.ctx, 1) != nil {
		return g, false
	}
	defer p.pinging.Release(1)
	if p.line == nil {
		return g, false
	}
	if p.speaksFor(p.line) {
		var err error
		if g, err = p.greet(p.line, run{}, v); err == nil {
			return g, true
		}
	}
	p.line.close()
	p.line = nil
	return g, false
}

func (p *peer) setLine(c *conn) {
	if p.pinging.Acquire(p.node.ctx, 1) == nil { // otherwise the halt closes every connection
		if p.line != nil {
			p.line.close()
		}
		p.line = c
		p.pinging.Release(1)
	}
}
