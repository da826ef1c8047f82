package master

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"chubby/daemon/master/watch"
	"chubby/internal/state"
	"chubby/internal/subtree"
	"chubby/internal/wire"
)

// tenure is what every part of a leader works with: one term of one server.
type tenure struct {
	mu       *sync.Mutex // the server's
	config   *Config
	machine  *state.Machine
	counters *Counters
	meter    *meter
	quota    func() uint64
	term     Term
	ctx      context.Context // ends when over is set
	over     bool
}

func (t *tenure) ended() bool { return t.over }

// leader is all that a master knows for one term. None of it is replicated: the next master
// rebuilds it from the machine. doc.go says what each part does.
type leader struct {
	*tenure
	server *Server
	cancel context.CancelFunc

	alarms      *alarms
	proposer    *proposer
	rounds      *rounds
	crowd       *crowd
	timers      *timers
	leases      *leases
	cacheLeases *cacheLeases
	gate        *gate
	watches     *watches
	trees       *trees
	reads       *reads
	greeter     *greeter
	relays      *relays

	continuing bool // a Continue is on its way
}

func newLeader(s *Server, term Term) *leader {
	t := &tenure{mu: &s.mu, config: &s.config, machine: s.machine, counters: &s.counters, meter: &s.meter, quota: s.Quota, term: term}
	l := &leader{tenure: t, server: s}
	t.ctx, l.cancel = context.WithCancel(s.ctx)
	l.alarms = startAlarms(t)
	l.proposer = newProposer(t)
	l.rounds = &rounds{tenure: t, served: &l.alarms.served, wake: newWakeup()}
	l.crowd = &crowd{lastBacklog: s.config.LastBacklog}
	l.timers = &timers{tenure: t, alarms: l.alarms, proposer: l.proposer, rounds: l.rounds, crowd: l.crowd}
	l.leases = &leases{tenure: t, alarms: l.alarms, proposer: l.proposer, timers: l.timers, crowd: l.crowd, sessions: map[uint64]*session{}, counts: map[string]int{}, began: time.Now(), checks: map[time.Duration]*[]uint64{}}
	l.cacheLeases = &cacheLeases{tenure: t, alarms: l.alarms, proposer: l.proposer, timers: l.timers, leases: l.leases, inherited: map[*cacher]struct{}{}}
	l.gate = &gate{tenure: t, alarms: l.alarms, proposer: l.proposer, cacheLeases: l.cacheLeases, sweeps: sweeps{}}
	l.watches = &watches{tenure: t, rounds: l.rounds, gate: l.gate, history: &s.history}
	l.trees = &trees{tenure: t, alarms: l.alarms, rounds: l.rounds, gate: l.gate, watches: l.watches, reads: map[treeRead]*subtree.Feed{}, followers: map[*stream]map[uint64]*treeFollower{}}
	l.reads = &reads{tenure: t, rounds: l.rounds, gate: l.gate, cacheLeases: l.cacheLeases}
	l.greeter = &greeter{tenure: t, proposer: l.proposer, rounds: l.rounds, timers: l.timers, leases: l.leases, unattached: map[callerKey]*opening{}}
	l.relays = &relays{tenure: t, alarms: l.alarms, rounds: l.rounds, crowd: l.crowd, leases: l.leases, cacheLeases: l.cacheLeases, runs: map[uint64]*relayRun{}}
	return l
}

// startLeader makes the server the master. It takes up what earlier masters left unfinished, and then
// the Hellos that have been waiting.
func startLeader(s *Server, term Term) *leader {
	if s.leader != nil {
		s.leader.end()
	}
	l := newLeader(s, term)
	s.leader = l
	l.timers.recordAfter(shortestElapse)
	l.cacheLeases.outwaitInherited()
	l.relays.inherit()
	l.act(s.machine.Outstanding(), nil)
	for st := range s.lobby.streams {
		if !st.hello.Locate {
			l.greet(st)
		}
	}
	for _, run := range []func(){l.proposer.run, l.rounds.run} {
		go func() {
			defer l.resign()
			run()
		}()
	}
	return l
}

// resign is end for a caller without the mutex.
func (l *leader) resign() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.end()
}

// end closes the links that the leader served. Their clients find the next master and say again
// whatever was unanswered.
func (l *leader) end() {
	if l.over {
		return
	}
	l.over, l.server.leader = true, nil
	l.cancel()
	l.alarms.timer.Stop()
	l.proposer.room.Broadcast()
	for link := range l.server.links {
		if link.served {
			link.Finish()
		}
	}
}

// act carries out what one entry calls for.
func (l *leader) act(effects *state.Effects, changes []watch.Change) {
	l.startSessions(effects.Opened)
	l.replyBeforeExpiry(effects)
	for _, id := range effects.Expiring {
		l.leases.onExpiring(id)
	}
	// The next holder of a dead session's lock may have that session's files in its cache. So the sweeps,
	// which send the invalidations, come before the events and the replies, which carry the grant.
	l.endSessions(effects.Ended, effects.Orphans)
	l.watches.publish(changes)
	l.trees.publish(l.machine.Journal().Last(effects.Journalised))
	for _, reply := range effects.Replies {
		l.reply(reply)
	}
	for _, hold := range effects.Forced {
		l.leases.onForced(hold)
	}
	for _, delay := range effects.Delays {
		l.timers.proposeAfter(delay.Token, delay.Duration, &wire.Command{Op: &wire.Command_EndDelay{EndDelay: &wire.EndDelay{Path: delay.Path, Token: delay.Token}}})
	}
	if effects.Frozen {
		l.config.Logger.Warn("the cell was restored, and grants no lock until the old leases have run out", "wait", wire.MaxLease)
		l.timers.proposeAfter(state.FreezeTimer, wire.MaxLease, &wire.Command{Op: &wire.Command_Thaw{Thaw: &wire.Thaw{}}})
	}
	if effects.VersionRaised {
		for link := range l.server.links {
			if link.wantsSharing {
				link.Finish() // its relay asks again on the next
			}
		}
	}
	if effects.Backlog && !l.continuing {
		l.continuing = true
		l.proposer.propose(&wire.Command{Op: &wire.Command_Continue{Continue: &wire.Continue{}}}, func(*wire.Result) { l.continuing = false })
	}
}

func (l *leader) startSessions(ids []uint64) {
	for _, id := range ids {
		if info, ok := l.machine.Session(id); ok { // unless the same entry ended it
			if s := l.leases.start(id, info); info.Caching {
				l.cacheLeases.inherit(&s.cacher)
			}
		}
	}
}

// endSessions forgets ended sessions and sweeps orphaned files. A client hears of its session's end only
// once its files are gone, so that a program which closes its session and starts again does not find them.
func (l *leader) endSessions(ended []uint64, orphans []*wire.Orphan) {
	if len(ended)+len(orphans) == 0 {
		return
	}
	gone := map[uint64]*session{}
	for _, id := range ended {
		if s := l.leases.sessions[id]; s != nil {
			gone[id] = s
			l.leases.forget(s)
			l.greeter.forget(s)
			l.cacheLeases.drop(s)
		}
	}
	for _, orphan := range orphans {
		var ownerEnded *countdown
		if s := cmp.Or(gone[orphan.Session], l.leases.sessions[orphan.Session]); s != nil {
			ownerEnded = s.ended
		}
		l.gate.sweep(orphan, ownerEnded)
	}
	for _, s := range gone {
		s.ended.done()
	}
}

// replyBeforeExpiry is for an administrator who has removed the member that its own session came through.
// A client hears nothing after its session's expiry, so the replies that report success go first. Grants
// do not, since the client would take them for valid.
func (l *leader) replyBeforeExpiry(effects *state.Effects) {
	if len(effects.Expiring) == 0 {
		return
	}
	expiring := slices.Sorted(slices.Values(effects.Expiring))
	for _, reply := range effects.Replies {
		if _, last := slices.BinarySearch(expiring, reply.Session); last && reply.Result.Error == nil && reply.Result.Token == 0 {
			l.reply(reply)
		}
	}
}

func (l *leader) reply(reply state.Reply) {
	if reply.Session == 0 {
		l.proposer.onResult(reply.Seq, reply.Result)
	} else if s := l.leases.sessions[reply.Session]; s != nil && s.stream != nil {
		s.stream.reply(reply.Seq, reply.Result)
	}
}
