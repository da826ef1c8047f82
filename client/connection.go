package client

import (
	"context"
	"time"

	"chubby/internal/pki"
	"chubby/internal/wire"
)

// connection is a session's way to its master.
type connection struct {
	link          *wire.Link // nil while there is none
	address       string
	credentials   *pki.Credentials // as in its contact
	term          uint64           // the highest seen
	newestVersion uint32           // of the cell, that the master can run
	links         uint64           // how many have been attached

	patience time.Duration      // that the member has asked for, since it has many clients
	stopMove context.CancelFunc // nil unless the session is trying another address that it was sent to
	pins     int                // it does not move while there are any

	stopSearch context.CancelFunc // nil unless a search is running
	hurry      chan struct{}      // of a search that nobody waits for yet
	// slow is set when a silent link was replaced by one to the same master, until its calls are answered.
	slow bool
	// renewalFirst holds back queries on a slow link until the lease has been renewed. Otherwise a large answer
	// might get ahead of the renewal on each new link, until the session had expired.
	renewalFirst bool
}

func (c *connection) up() bool { return c.link != nil }

func (c *connection) searching() bool { return c.stopSearch != nil }

// send drops the message if there is no link. Whatever matters is sent again on the next.
func (c *connection) send(m *wire.ClientMessage) {
	if c.link != nil {
		c.link.Send(0, m)
	}
}

// attach takes a link that the master has welcomed, and reports whether that master is a new one.
func (c *connection) attach(to *contact) (failedOver bool) {
	welcome := to.reply.GetWelcome()
	failedOver = c.term != 0 && welcome.Term > c.term
	c.link, c.address, c.term, c.newestVersion = to.link, to.address, welcome.Term, max(welcome.NewestVersion, wire.CellVersion1)
	c.links, c.credentials, c.patience = c.links+1, to.credentials, time.Duration(welcome.PatienceMs)*time.Millisecond
	c.send(&wire.ClientMessage{Body: &wire.ClientMessage_Attach{Attach: &wire.Attach{Number: c.links}}})
	return failedOver
}

// close drops the link and ends any search. The session must drop its cache before it lets go of its mutex.
func (c *connection) close(cached bool) {
	c.endSearch()
	if c.stopMove != nil {
		c.stopMove()
		c.stopMove = nil
	}
	if c.link != nil {
		if cached { // or changes to what it had would wait for the rest of the cache lease
			c.link.Send(0, &wire.ClientMessage{Body: &wire.ClientMessage_CacheEmptied{CacheEmptied: true}})
			c.link.Finish()
		} else {
			c.link.Close()
		}
		c.link = nil
	}
}

func (c *connection) endSearch() {
	if c.stopSearch != nil {
		c.stopSearch()
		c.stopSearch, c.hurry = nil, nil
	}
}

// hurrySearch is for when somebody starts to wait for a search that has been taking its time.
func (c *connection) hurrySearch() {
	if c.hurry != nil {
		close(c.hurry)
		c.hurry = nil
	}
}

// keepSilentLink is how long to keep a silent link although its master has answered on a new one.
//
// A message of a megabyte may take seconds to cross a slow network, during which nothing else comes. Each
// change of link starts that message again. So if one change has not helped, the link gets all the time
// that the lease can spare.
func (c *connection) keepSilentLink(lease *leaseTimer) time.Duration {
	if !c.slow || c.link == nil {
		return 0
	}
	return lease.left() - lease.length/3
}
