package relay

import (
	"slices"
	"time"

	"chubby/internal/wire"
)

const (
	// urgentDelay is the longest that a KeepAlive is kept if its session may be short of time.
	urgentDelay = 10 * time.Millisecond
	// maxKeepAlives go in one message, which the master handles without letting go of its mutex.
	maxKeepAlives = 4096
)

// keepAlives sends the clients' KeepAlives to the master together, so that they share one message and one
// quorum round. Keeping one back is safe: its client counts the lease from its own sending.
type keepAlives struct {
	relay  *Relay
	queue  []*client
	sentAt time.Time
	timer  *time.Timer // nil unless a flush is due
	due    time.Time
}

// keepAlive is a client's latest.
type keepAlive struct {
	stamp      int64
	heardAt    time.Time
	unanswered bool
	queued     bool
	lacksSpare bool
}

func (k *keepAlive) silence() time.Duration {
	if k.heardAt.IsZero() {
		return 0
	}
	return time.Since(k.heardAt)
}

// add sends a KeepAlive at once if none has gone for a while, as on a host with few programs.
func (k *keepAlives) add(c *client, m *wire.Renew) {
	now, delay := time.Now(), wire.KeepAliveDelay(c.lease())
	if now.Sub(c.keepAlive.heardAt) > c.lease()/3 { // it is late, or has just connected
		delay = urgentDelay
	}
	c.keepAlive.stamp, c.keepAlive.heardAt, c.keepAlive.unanswered, c.keepAlive.lacksSpare = m.GetStamp(), now, true, m.GetLacksSpare()
	k.resend(c)
	switch due := k.sentAt.Add(delay); {
	case !due.After(now):
		k.flush()
	case k.timer == nil:
		k.due, k.timer = due, k.relay.after(due.Sub(now), k.flush)
	case due.Before(k.due):
		k.due = due
		k.timer.Reset(due.Sub(now))
	}
}

// resend queues the client's KeepAlive for the next flush, if it has one that is unanswered.
func (k *keepAlives) resend(c *client) {
	if c.keepAlive.unanswered && !c.keepAlive.queued {
		c.keepAlive.queued, k.queue = true, append(k.queue, c)
	}
}

func (k *keepAlives) flush() {
	if k.timer != nil {
		k.timer.Stop()
		k.timer = nil
	}
	u := k.relay.shared()
	if u == nil || len(k.queue) == 0 {
		return
	}
	k.sentAt = time.Now()
	for some := range slices.Chunk(k.queue, maxKeepAlives) {
		m := &wire.KeepAlives{Streams: make([]uint32, 0, len(some)), Stamps: make([]int64, 0, len(some))}
		m.Queueing, m.RemoteClients = k.relay.queueing(), uint32(k.relay.remotes)
		for _, c := range some {
			if c.keepAlive.queued = false; c.uplink == u {
				m.Streams, m.Stamps = append(m.Streams, c.stream), append(m.Stamps, c.keepAlive.stamp)
			}
		}
		u.ask(controlStream, &wire.ClientMessage{Body: &wire.ClientMessage_KeepAlives{KeepAlives: m}})
	}
	clear(k.queue)
	k.queue = k.queue[:0]
}

func (k *keepAlives) onRenewals(u *uplink, m *wire.KeepAlives) {
	u.through = max(u.through, m.GetIndex())
	spares := k.relay.placement.sparesDue(m)
	for i := range min(len(m.GetStreams()), len(m.GetStamps())) {
		if c, ok := u.streams[m.Streams[i]].(*client); ok {
			renewal := &wire.Renewal{Stamp: m.Stamps[i]}
			if spares > 0 && c.keepAlive.lacksSpare {
				spares, renewal.SpareAt = spares-1, m.Other
			}
			k.renew(c, renewal)
		}
	}
	if m.GetEmptier() != "" {
		k.relay.placement.shed(m.Emptier)
	}
}

// renew passes on a lease, with what only the relay knows.
func (k *keepAlives) renew(c *client, renewal *wire.Renewal) {
	c.keepAlive.unanswered = c.keepAlive.unanswered && renewal.Stamp != c.keepAlive.stamp
	renewal.Term, renewal.PatienceMs = c.uplink.term, uint32(k.relay.patience().Milliseconds())
	if k.relay.subscriptions.upToDate(c) {
		renewal.Index = c.uplink.through
	}
	c.send(&wire.ServerMessage{Body: &wire.ServerMessage_Renewal{Renewal: renewal}})
}
