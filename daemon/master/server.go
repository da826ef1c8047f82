// Package master serves a replica's clients. It feeds the replicated machine from the log and,
// while its member leads, keeps what only a master knows: leases, caches and watches.
//
// One mutex guards everything, and nothing waits while it is held.
package master

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"sync"
	"time"

	"chubby/daemon/consensus"
	"chubby/daemon/master/watch"
	"chubby/internal/state"
	"chubby/internal/wire"
)

// Config is what a Server needs to know of its member.
type Config struct {
	Cell       string // the cell's ID
	ID         string // this member's
	QuotaBytes uint64 // 0 for the default
	Logger     *slog.Logger
	Host       Host
	// LastBacklog, if set, says when clients last had to queue to connect. It must not block.
	LastBacklog func() time.Time
	// VersionOf, if set, returns the newest cell version that a replica is known to run. It must not block.
	VersionOf func(memberID string) uint32
	Verifier  Verifier // nil takes no part in comparing states
}

// Verifier compares this replica's state with the others'.
type Verifier interface {
	// Checkpoint and Verdict pass on those commands. They are called under the server's lock, and must not block.
	Checkpoint(index uint64, snapshot io.WriterTo)
	Verdict(agreed *wire.Digest)
	// Digest waits for this replica's sum at a checkpoint.
	Digest(ctx context.Context, index uint64) *wire.Digest
	// Verify has all replicas compare their states now.
	Verify(ctx context.Context) (*wire.Verification, error)
}

// Condition refuses a command of the master's, or returns nil. It is asked under the server's lock, as
// the command enters the log, and is given the state that the command's entry will find.
type Condition func(version uint32, roster *wire.Roster) *wire.Error

// Host is the rest of the member. Its methods but Addresses are called without the server's lock.
type Host interface {
	// Master says who leads, as far as this member knows.
	Master() (r *wire.Redirect, changed <-chan struct{})
	// Addresses lists those of the replicas. It must not block.
	Addresses() []string
	Status(ctx context.Context) *wire.Status
	// Prepare completes or refuses an administrator's command that wire says NeedsPreparing.
	Prepare(ctx context.Context, c *wire.Command) error
}

// Term is one leadership of this member, begun with the machine up to date.
type Term interface {
	Number() uint64
	Done() <-chan struct{}
	// Propose returns once the entry has been applied here. After an error the term is over.
	Propose(data []byte) error
	// Confirm returns nil only if a majority still followed this term after the call began.
	Confirm() error
}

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

// Server is one replica's machine and the clients connected to it.
type Server struct {
	Config
	ctx      context.Context // ends with Close
	stop     context.CancelFunc
	tracking sync.Once

	// slowWork is taken before mu for answers that take milliseconds. However many clients ask for
	// those, a KeepAlive then waits for at most one.
	slowWork sync.Mutex

	mu            sync.Mutex
	machine       *state.Machine
	appliedTerm   uint64
	history       watch.History
	roster        *wire.Roster
	rosterChanged chan struct{}
	reign         *reign // nil unless this member is master
	links         map[*link]struct{}
	parked        map[*stream]struct{} // Hellos that wait for a master
	redirect      *wire.Redirect
	counters      Counters
}

// New returns a server with an empty machine.
func New(config Config) *Server {
	if config.QuotaBytes == 0 {
		config.QuotaBytes = wire.DefaultQuotaBytes
	}
	if config.Logger == nil {
		config.Logger = slog.New(slog.DiscardHandler)
	}
	s := &Server{
		Config: config, machine: state.New(), roster: &wire.Roster{}, rosterChanged: make(chan struct{}),
		links: map[*link]struct{}{}, parked: map[*stream]struct{}{}, redirect: &wire.Redirect{},
	}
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
		s.apply(entry.Index, entry.Term, batch)
	}
}

func (s *Server) apply(index, term uint64, batch *wire.Batch) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.appliedTerm = term
	if s.reign != nil && s.reign.term.Number() != term {
		s.reign.end()
	}
	effects := s.machine.Apply(index, term, batch)
	if version := max(batch.Version, wire.CellVersion1); batch.Term == term && version != s.machine.Version() {
		panic(fmt.Errorf("log entry %d has version %d, and the cell version %d", index, version, s.machine.Version()))
	}
	changes := s.history.Record(index, effects.Changes)
	if s.reign != nil {
		s.reign.act(effects, changes)
	}
	if effects.RosterChanged || effects.VersionRaised {
		s.publishRoster()
	}
	if effects.Checkpoint && s.Verifier != nil {
		s.Verifier.Checkpoint(index, s.machine.Snapshot())
	}
	if effects.Verdict != nil && s.Verifier != nil {
		s.Verifier.Verdict(effects.Verdict)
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
	if s.reign != nil {
		s.reign.end()
	}
	s.machine, s.history = machine, watch.NewHistory(machine.Index())
	s.publishRoster()
	return nil
}

func (s *Server) publishRoster() {
	s.roster = s.machine.Roster()
	close(s.rosterChanged)
	s.rosterChanged = make(chan struct{})
}

// Roster returns who belongs to the cell, which the caller must not change. The channel is also closed
// when the cell's version rises.
func (s *Server) Roster() (r *wire.Roster, changed <-chan struct{}) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.roster, s.rosterChanged
}

// Stats returns the current figures.
func (s *Server) Stats() Stats {
	s.mu.Lock()
	defer s.mu.Unlock()
	return Stats{Stats: s.machine.Stats(), Counters: s.counters, Leading: s.reign != nil, Links: len(s.links)}
}

// Version returns the cell's version, or 0 on a replica that has yet to receive the cell's data.
func (s *Server) Version() uint32 {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.roster.Members) == 0 {
		return 0
	}
	return s.machine.Version()
}

// AnnounceAddresses tells the clients on the network where the replicas now are. One that stays
// connected while every replica is replaced would otherwise know no address when it next needs one.
func (s *Server) AnnounceAddresses() {
	message := &wire.ServerMessage{Body: &wire.ServerMessage_Addresses{Addresses: &wire.Addresses{Replicas: s.Host.Addresses()}}}
	var links []*link
	s.mu.Lock()
	for l := range s.links {
		if st := l.streams[0]; !l.origin.Member && st != nil && st.session != nil {
			links = append(links, l)
		}
	}
	s.mu.Unlock()
	for _, l := range links {
		l.Send(0, message)
	}
}

// Propose commits a command as the master, if the condition is nil or lets it. The error is the result's,
// if it has one.
func (s *Server) Propose(ctx context.Context, c *wire.Command, condition Condition) (*wire.Result, error) {
	results := make(chan *wire.Result, 1)
	s.mu.Lock()
	r := s.reign
	if r != nil {
		p := r.own(c, func(result *wire.Result) { results <- result })
		p.check = condition
		r.enqueue(p, true)
	}
	s.mu.Unlock()
	if r == nil {
		return nil, wire.Errorf(wire.Code_UNAVAILABLE, "this member is not the master")
	}
	select {
	case result := <-results:
		return result, result.Error.Err()
	case <-r.ctx.Done():
		return nil, wire.Errorf(wire.Code_UNAVAILABLE, "the master changed; try again")
	case <-ctx.Done():
		return nil, wire.Errorf(wire.Code_OUTCOME_UNKNOWN, "the cell did not answer in time")
	}
}

// Close ends every link, and the server's time as master.
func (s *Server) Close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.stop()
	if s.reign != nil {
		s.reign.end()
	}
	for l := range s.links {
		l.Finish()
	}
}
