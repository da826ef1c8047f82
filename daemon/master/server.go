package master

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"chubby/daemon/consensus"
	"chubby/daemon/master/watch"
	"chubby/internal/state"
	"chubby/internal/wire"
)

// retireTimeout is how long a master that is stopping waits for its clients to give back their cache leases.
const retireTimeout = 20 * time.Millisecond

// Stats are figures for status and metrics. The counters run from the start of the process.
type Stats struct {
	state.Stats
	Counters
	Leading bool
	Links   int
}

// Counters count what this member did as master.
type Counters struct {
	Commands, Entries, Queries, KeepAlives, CacheRenewals, Invalidations, Expiries, Deaths uint64
}

// Condition refuses a command of the master's, or returns nil. It is asked under the server's mutex, as
// the command enters the log, and is given the state that the command's entry will find.
type Condition func(version uint32, roster *wire.Roster) *wire.Error

// Cell is the part of a Server for those who keep the roster: enrolment, the keys and the master's upkeep.
type Cell interface {
	Roster() (roster *wire.Roster, changed <-chan struct{})
	Version() uint32
	Propose(context.Context, *wire.Command, Condition) (*wire.Result, error)
}

// Server is one replica's machine and the clients connected to it.
type Server struct {
	config   Config
	ctx      context.Context // ends with Close
	stop     context.CancelFunc
	tracking sync.Once

	quotaBytes atomic.Uint64

	// slowWork is taken before mu for answers that take milliseconds. However many clients ask for
	// those, a KeepAlive then waits for at most one.
	slowWork sync.Mutex

	mu            sync.Mutex
	machine       *state.Machine
	appliedTerm   uint64
	history       watch.History
	rosterChanged chan struct{}
	leader        *leader // nil unless this member is the master
	links         map[*link]struct{}
	lobby         lobby
	counters      Counters
	meter         meter
	audit         *audit
}

// New returns a server with an empty machine.
func New(config Config) *Server {
	config.Logger = cmp.Or(config.Logger, slog.New(slog.DiscardHandler))
	s := &Server{
		config: config, machine: state.New(), rosterChanged: make(chan struct{}), links: map[*link]struct{}{},
		lobby: lobby{self: config.ID, streams: map[*stream]struct{}{}, master: &wire.Redirect{}}, audit: newAudit(),
	}
	s.SetQuota(config.QuotaBytes)
	s.ctx, s.stop = context.WithCancel(context.Background())
	return s
}

// Apply runs committed entries. It panics on one that it cannot read, which stops the member.
func (s *Server) Apply(entries []consensus.Entry) {
	for _, entry := range entries {
		batch, err := wire.ParseBatch(entry.Data)
		if err != nil {
			panic(fmt.Errorf("log entry %d: %w", entry.Index, err))
		}
		s.machine.Prepare(batch) // without the mutex, where KeepAlives wait; only Restore, in turn with this, replaces the machine
		s.apply(entry.Index, entry.Term, batch)
	}
}

func (s *Server) apply(index, term uint64, batch *wire.Batch) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.appliedTerm = term
	if s.leader != nil && s.leader.term.Number() != term { // another member has been elected, and this is the first news of it
		s.leader.end()
	}
	effects := s.machine.Apply(index, term, batch)
	if version := max(batch.Version, wire.CellVersion1); batch.Term == term && version != s.machine.Version() {
		panic(fmt.Errorf("log entry %d has version %d, and the cell version %d", index, version, s.machine.Version()))
	}
	changes := s.history.Record(index, effects.Changes)
	if s.leader != nil {
		s.leader.observe(batch, effects)
		s.leader.act(effects, changes)
	}
	if effects.RosterChanged || effects.VersionRaised {
		s.announceRoster()
	}
	if verifier := s.config.Verifier; verifier != nil && effects.Checkpoint {
		verifier.Checkpoint(index, s.machine.Snapshot())
	}
	if verifier := s.config.Verifier; verifier != nil && effects.Verdict != nil {
		verifier.Verdict(effects.Verdict)
	}
}

// Snapshot captures the machine. Writing it out holds nothing up.
func (s *Server) Snapshot() io.WriterTo {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.machine.Snapshot()
}

// Restore replaces the machine. After an error the old one is untouched.
func (s *Server) Restore(r io.Reader) error {
	machine, err := state.Restore(r)
	if err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.leader != nil {
		s.leader.end()
	}
	s.machine, s.history = machine, watch.NewHistory(machine.Index())
	s.announceRoster()
	return nil
}

func (s *Server) announceRoster() {
	close(s.rosterChanged)
	s.rosterChanged = make(chan struct{})
}

// Roster returns who belongs to the cell, which the caller must not change. The channel is also closed
// when the cell's version rises.
func (s *Server) Roster() (r *wire.Roster, changed <-chan struct{}) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.machine.Roster(), s.rosterChanged
}

// Version returns the cell's version, or 0 on a replica that has yet to receive the cell's data.
func (s *Server) Version() uint32 {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.machine.Roster().Members) == 0 {
		return 0
	}
	return s.machine.Version()
}

// Stats returns the current figures.
func (s *Server) Stats() Stats {
	s.mu.Lock()
	defer s.mu.Unlock()
	return Stats{Stats: s.machine.Stats(), Counters: s.counters, Leading: s.leader != nil, Links: len(s.links)}
}

// Lead serves as master until the term is over.
func (s *Server) Lead(term Term) {
	s.mu.Lock()
	if s.ctx.Err() != nil || s.appliedTerm > term.Number() {
		s.mu.Unlock()
		return
	}
	l := startLeader(s, term)
	s.mu.Unlock()
	select {
	case <-term.Done():
	case <-l.ctx.Done():
	}
	l.resign()
}

// Propose commits a command as the master, if the condition is nil or lets it. The error is the result's,
// if it has one.
func (s *Server) Propose(ctx context.Context, c *wire.Command, condition Condition) (*wire.Result, error) {
	results := make(chan *wire.Result, 1)
	s.mu.Lock()
	l := s.leader
	if l != nil {
		p := l.proposer.own(c, func(result *wire.Result) { results <- result })
		p.condition = condition
		l.proposer.enqueue(p)
	}
	s.mu.Unlock()
	if l == nil {
		return nil, wire.Errorf(wire.Code_UNAVAILABLE, "this member is not the master")
	}
	select {
	case result := <-results:
		return result, result.Error.Err()
	case <-l.ctx.Done():
		return nil, wire.Errorf(wire.Code_UNAVAILABLE, "the master changed; try again")
	case <-ctx.Done():
		return nil, wire.Errorf(wire.Code_OUTCOME_UNKNOWN, "the cell did not answer in time")
	}
}

// AnnounceAddresses tells the clients on the network where the replicas now are. One that stays
// connected while every replica is replaced would otherwise know no address when it next needs one.
func (s *Server) AnnounceAddresses() {
	message := &wire.ServerMessage{Body: &wire.ServerMessage_Addresses{Addresses: &wire.Addresses{Replicas: s.config.Host.Addresses()}}}
	var links []*link
	s.mu.Lock()
	for l := range s.links {
		if st := l.streams[0]; !l.origin.Member && st != nil && st.session != nil && st.hello == nil {
			links = append(links, l)
		}
	}
	s.mu.Unlock()
	for _, l := range links {
		l.Send(0, message)
	}
}

// Retire is for a member that is about to stop.
//
// The next master changes no file until every client that may have a cache lease has come to it, or a
// second has passed. The programs on this host come back only when this member does, so a master first
// takes back the leases that it can.
func (s *Server) Retire() {
	done := make(chan struct{})
	returned := newCountdown(func() { close(done) })
	s.mu.Lock()
	if s.leader != nil {
		s.leader.cacheLeases.takeAllBack(returned)
	}
	returned.done()
	s.mu.Unlock()
	select {
	case <-done:
	case <-time.After(retireTimeout):
	}
}

// Close ends every link, and the server's time as master.
func (s *Server) Close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.stop()
	if s.leader != nil {
		s.leader.end()
	}
	for l := range s.links {
		l.Finish()
	}
}
