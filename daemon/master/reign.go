package master

import (
	"context"
	"slices"
	"time"

	"chubby/daemon/master/watch"
	"chubby/internal/state"
	"chubby/internal/wire"
)

// reign is all that a master knows for one term. None of it is replicated: the next master
// rebuilds it from the machine.
type reign struct {
	*Server
	term       Term
	ctx        context.Context // ends with the reign
	cancel     context.CancelFunc
	served     servingClock
	timers     timers
	watchers   watch.Table[*stream]
	continuing bool // a Continue is on its way
	sessions   map[uint64]*session
	resumed    time.Time // when a session last found this master for the first time
	returned   int       // how many have
	retiring   bool      // it grants no more cache leases
	alarms
	proposer
	rounds
	gate
}

// Lead serves as master until the term is over.
func (s *Server) Lead(term Term) {
	r := s.begin(term)
	if r == nil {
		return
	}
	go r.proposeLoop()
	go r.confirmLoop()
	select {
	case <-term.Done():
		r.resign()
	case <-r.ctx.Done():
	}
}

func (s *Server) begin(term Term) *reign {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ctx.Err() != nil || s.appliedTerm > term.Number() {
		return nil
	}
	r := &reign{
		Server: s, term: term, served: servingClock{lastPulse: time.Now()}, sessions: map[uint64]*session{},
		proposer: newProposer(&s.mu), rounds: newRounds(), gate: newGate(),
	}
	r.ctx, r.cancel = context.WithCancel(s.ctx)
	s.reign = r
	r.startAlarms()
	r.recordTimeAfter(firstElapse)
	outstanding := s.machine.Outstanding()
	r.admit(outstanding.Opened)
	r.awaitInheritedCaches()
	outstanding.Opened = nil
	r.act(outstanding, nil)
	for st := range s.parked {
		r.greet(st)
	}
	return r
}

func (r *reign) resign() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.end()
}

func (r *reign) ended() bool { return r.reign != r }

// end closes the links that the reign served. Their clients find the next master and say again
// whatever was unanswered.
func (r *reign) end() {
	if r.ended() {
		return
	}
	r.reign = nil
	r.timer.Stop()
	r.cancel()
	r.room.Broadcast()
	for l := range r.links {
		if l.served {
			l.Finish()
		}
	}
}

// act carries out what one entry calls for. Invalidations go out before the replies and events,
// so that nobody who hears of a session's end still finds its files in a cache.
func (r *reign) act(effects *state.Effects, changes []watch.Change) {
	r.admit(effects.Opened)
	r.deliverLast(effects)
	for _, id := range effects.Doomed {
		r.doom(id)
	}
	r.bury(effects.Ended, effects.Orphans)
	r.publish(changes)
	for _, reply := range effects.Replies {
		r.deliver(reply)
	}
	for _, request := range effects.Broken {
		r.breakHold(request)
	}
	for _, delay := range effects.Delays {
		r.decideAfter(delay.Token, delay.Duration, &wire.Command{Op: &wire.Command_EndDelay{EndDelay: &wire.EndDelay{Path: delay.Path, Token: delay.Token}}})
	}
	if effects.Frozen {
		r.Logger.Warn("the cell was restored, and grants no lock until the old leases have run out", "wait", wire.MaxLease)
		r.decideAfter(state.FreezeTimer, wire.MaxLease, &wire.Command{Op: &wire.Command_Thaw{Thaw: &wire.Thaw{}}})
	}
	if effects.Backlog {
		r.continueBacklog()
	}
}

// deliverLast tells sessions that are about to be doomed what they achieved, grants apart: one
// of them may be the administrator who removed its own member.
func (r *reign) deliverLast(effects *state.Effects) {
	if len(effects.Doomed) == 0 {
		return
	}
	doomed := slices.Sorted(slices.Values(effects.Doomed))
	for _, reply := range effects.Replies {
		if _, last := slices.BinarySearch(doomed, reply.Session); last && reply.Result.Error == nil && reply.Result.Token == 0 {
			r.deliver(reply)
		}
	}
}

func (r *reign) deliver(reply state.Reply) {
	if reply.Session == 0 {
		r.onDecided(reply.Seq, reply.Result)
	} else if s := r.sessions[reply.Session]; s != nil && s.stream != nil {
		s.stream.reply(reply.Seq, reply.Result)
	}
}

func (r *reign) continueBacklog() {
	if !r.continuing {
		r.continuing = true
		r.decide(&wire.Command{Op: &wire.Command_Continue{Continue: &wire.Continue{}}}, func(*wire.Result) { r.continuing = false })
	}
}
