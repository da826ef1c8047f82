package consensus

import (
	"time"

	"chubby/internal/wait"
)

// pingInterval is how often replicas greet each other, and how often each saves the records that it has heard.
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

// announceRunState pings everyone now.
func (n *Node) announceRunState() {
	for _, p := range n.allPeers() {
		p.retryNow.Fire()
	}
}

// keepPinging keeps a connection to the peer for as long as that is a replica.
//
// When a new run of the peer appears, givesWayTo asks on this connection whether the old run still answers.
// Dialling would not do, since gossip may by then give the copy's address.
func (p *peer) keepPinging() {
	n := p.node
	defer p.pinged.Store(false)
	defer p.setPingConn(nil)
	for n.ctx.Err() == nil && n.isServer(p.id) {
		back := p.retryNow.Next()
		if g, answers := p.ping(noObjection); answers {
			_, _ = p.takeGreeting(g) // an error has halted the node
		} else if c, err := p.dial(); err == nil {
			c.writeTimeout = n.config.stallLimit()
			p.setPingConn(c)
		} else {
			wait.Sleep(n.ctx, n.config.FailoverTimeout/8) // a dial wakes the other end's loop, so without a pause two that refuse each other would spin
		}
		wait.SleepOrWake(n.ctx, pingInterval, back)
	}
}

// ping greets the run that this member talks to, if it has a connection to it.
func (p *peer) ping(v objection) (g greeting, answers bool) {
	if p.pinging.Acquire(p.node.ctx, 1) != nil {
		return g, false
	}
	defer p.pinging.Release(1)
	if p.pingConn == nil {
		return g, false
	}
	if p.isCurrentRun(p.pingConn) {
		var err error
		if g, err = p.greet(p.pingConn, run{}, v); err == nil {
			return g, true
		}
	}
	p.pingConn.close()
	p.pingConn = nil
	return g, false
}

func (p *peer) setPingConn(c *conn) {
	if p.pinging.Acquire(p.node.ctx, 1) == nil { // otherwise the halt closes every connection
		if p.pingConn != nil {
			p.pingConn.close()
		}
		p.pingConn = c
		p.pinging.Release(1)
	}
}
