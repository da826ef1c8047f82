package master

import (
	"crypto/sha256"
	"encoding/binary"
	"math/rand/v2"
	"slices"
	"time"

	"chubby/internal/wire"
)

// maxSharedStreams is for a shared link's sessions, fetches and subscriptions together.
const maxSharedStreams = 8 * wire.MaxSessions

// relays serves the control streams of shared links. Through one of those, a relay renews all its sessions
// together, and holds one cache lease for all its clients. protocol.proto describes such a link.
type relays struct {
	*tenure
	alarms      *alarms
	rounds      *rounds
	crowd       *crowd
	leases      *leases
	cacheLeases *cacheLeases

	runs     map[uint64]*relayRun
	replicas []*sharing // the open links of the other replicas
}

// relayRun is a relay from one start to its stop.
type relayRun struct {
	cacher
	links []*sharing // that are open, or whose cache lease may still run
}

// sharing is what makes a link a shared one.
type sharing struct {
	run     *relayRun
	number  uint64 // higher for the run's later links
	control *stream
	cache   *clientCache

	address       string // empty unless it is another replica's
	remoteClients int

	subscriptions int
	lagging       int // subscriptions whose events wait for the relay to read what it has been sent
}

// follows reports whether this is a later link of the same run. The other may be nil.
func (s *sharing) follows(other *sharing) bool {
	return other != nil && other.run == s.run && other.number < s.number
}

// inherit notes the relays that have their flag as this master begins.
func (r *relays) inherit() {
	for _, id := range r.machine.CachingRelays() {
		r.cacheLeases.inherit(&r.run(id).cacher)
	}
}

func (r *relays) run(id uint64) *relayRun {
	if r.runs[id] == nil {
		r.runs[id] = &relayRun{cacher: cacher{id: id, isRelay: true}}
		r.forgetWhenGone(r.runs[id])
	}
	return r.runs[id]
}

func (r *relays) forgetWhenGone(run *relayRun) {
	r.alarms.after(wire.MaxLease, func() {
		if len(run.links) > 0 || run.flagged || run.flagging > 0 {
			r.forgetWhenGone(run)
		} else {
			delete(r.runs, run.id)
		}
	})
}

// share answers a relay's first Hello. The quorum round keeps a relay from going back to a master that has been
// replaced, whose followed files would be older than those that the relay has passed on.
func (r *relays) share(st *stream) {
	link, asked := st.link, st.hello.Share
	if r.machine.Version() < wire.CellVersion2 || len(link.streams) > 1 { // version 1 has no flag for a relay
		link.wantsSharing = true
		st.refuse(wire.TooOld(wire.CellVersion2, nil))
		return
	}
	r.rounds.confirm(st, func() {
		sum := sha256.Sum256(binary.BigEndian.AppendUint64([]byte(link.origin.ID), asked.Run)) // so that no member can name another's run
		run := r.run(binary.BigEndian.Uint64(sum[:]))
		link.sharing = &sharing{run: run, number: asked.Number, control: st, cache: &clientCache{Client: st}}
		run.links, st.hello = append(run.links, link.sharing), nil
		if link.origin.Replica && asked.Address != "" {
			link.sharing.address, r.replicas = shorten(asked.Address), append(r.replicas, link.sharing)
		}
		link.TakeTurns()
		st.send(&wire.ServerMessage{Body: &wire.ServerMessage_Welcome{Welcome: &wire.Welcome{Term: r.term.Number(), NewestVersion: wire.NewestCellVersion}}})
	})
}

func (r *relays) onClosed(shared *sharing) {
	shared.control.link.Finish()
	r.replicas = slices.DeleteFunc(r.replicas, func(other *sharing) bool { return other == shared })
	r.alarms.at(shared.cache.LeaseEnd(), func() {
		r.cacheLeases.forget(shared.cache)
		shared.run.links = slices.DeleteFunc(shared.run.links, func(other *sharing) bool { return other == shared })
	})
}

// onKeepAlives is leases.onKeepAlive for many sessions, with one quorum round and one answer.
func (r *relays) onKeepAlives(shared *sharing, asked *wire.KeepAlives) {
	link := shared.control.link
	if asked.Queueing && link.origin.Replica {
		r.crowd.relayQueued = time.Now()
	}
	shared.remoteClients = int(asked.RemoteClients)
	heard := make([]*stream, min(len(asked.Streams), len(asked.Stamps)))
	for i := range heard {
		switch st := link.streams[asked.Streams[i]]; {
		case st == nil || st.session == nil || st.session.stream != st || !st.session.renewable():
		case st.session.timed: // its lease needs a commit
			r.leases.onKeepAlive(st, asked.Stamps[i])
		default:
			r.leases.hear(st)
			heard[i] = st
		}
	}
	r.rounds.confirm(shared.control, func() { r.sendRenewals(shared, heard, asked.Stamps) })
}

func (r *relays) sendRenewals(shared *sharing, heard []*stream, stamps []int64) {
	renewals := &wire.KeepAlives{Streams: make([]uint32, 0, len(heard)), Stamps: stamps[:0], Emptier: r.emptierThan(shared), Other: r.otherThan(shared)}
	for i, st := range heard {
		switch {
		case st == nil || st.closed || !st.session.renewable():
		case len(r.machine.ForcedRequests(st.session.id)) > 0:
			r.leases.sendRenewal(st, stamps[i])
		default:
			renewals.Streams, renewals.Stamps = append(renewals.Streams, st.id), append(renewals.Stamps, stamps[i])
		}
	}
	if shared.lagging == 0 && shared.control.link.InOrder() {
		renewals.Index = r.machine.Index()
	}
	shared.control.send(&wire.ServerMessage{Body: &wire.ServerMessage_Renewals{Renewals: renewals}})
}

// emptierThan returns the address of a replica that has far fewer clients, if there is one. One that has been
// restarted has none, and if the others kept theirs, the next failure would send twice as many to their handshakes.
func (r *relays) emptierThan(shared *sharing) (address string) {
	const leastGap = 512
	fewest := shared.remoteClients - max(leastGap, shared.remoteClients/4)
	for _, other := range r.replicas {
		if shared.address != "" && other.remoteClients < fewest && other.run != shared.run {
			address, fewest = other.address, other.remoteClients
		}
	}
	return address
}

// otherThan returns the address of any replica, apart from the master, that could take a relay's clients.
func (r *relays) otherThan(shared *sharing) string {
	var addresses []string
	for _, other := range r.replicas {
		if shared.address != "" && other.run != shared.run {
			addresses = append(addresses, other.address)
		}
	}
	if len(addresses) == 0 {
		return ""
	}
	return addresses[rand.N(len(addresses))]
}

// onRenewCache is cacheLeases.onRenew for a relay.
func (r *relays) onRenewCache(shared *sharing, stamp int64) {
	run := &shared.run.cacher
	grant := r.cacheLeases.prepareGrant(run, shared.cache, stamp, func() bool { return !run.ending })
	if run.flagged {
		r.rounds.confirm(shared.control, grant)
	} else if !run.ending {
		shared.control.await(func(flagged func()) { r.cacheLeases.flag(run, flagged) }, grant)
	}
}

// onEmptied takes a relay's word that nothing is cached, at it or at its clients. That says nothing of its later
// links: this message may have been held up in the network.
func (r *relays) onEmptied(shared *sharing) {
	for _, link := range shared.run.links {
		if link == shared || shared.follows(link) {
			r.cacheLeases.dropCache(link.cache)
		}
	}
	r.cacheLeases.dropInherited(&shared.run.cacher)
}

// onStopping clears the flag of a relay that has emptied all caches for good, so that no later master waits for it.
func (r *relays) onStopping(shared *sharing) {
	shared.run.ending = true
	if !shared.run.flagged && shared.run.flagging == 0 {
		shared.control.close()
		return
	}
	r.cacheLeases.unflag(&shared.run.cacher, func(*wire.Result) { shared.control.close() })
}
