package master

import (
	"context"
	"io"
	"log/slog"
	"time"

	"chubby/daemon/consensus"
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
	// Probe, if set, says whether a member answers this replica. It is called without the server's mutex.
	Probe    func(ctx context.Context, memberID string) *wire.MemberStatus
	Budget   *wire.Budget // for clients' links; may be nil
	Verifier Verifier     // nil takes no part in comparing states
	// ObserveLockWait, if set, is told how long each lock that this master grants was waited for. It must not block.
	ObserveLockWait func(time.Duration)
}

// Host is the rest of the member. Its methods but Addresses are called without the server's mutex.
type Host interface {
	// Master says who leads, as far as this member knows.
	Master() (r *wire.Redirect, changed <-chan struct{})
	// Addresses lists those of the replicas. It must not block.
	Addresses() []string
	Status(ctx context.Context) *wire.Status
	// Prepare completes or refuses an administrator's command that wire says NeedsPreparing.
	// Its context ends with the term.
	Prepare(ctx context.Context, c *wire.Command) error
}

// Verifier compares this replica's state with the others'.
type Verifier interface {
	// Checkpoint and Verdict pass on those commands. They are called under the server's mutex, and must not block.
	Checkpoint(index uint64, snapshot io.WriterTo)
	Verdict(agreed *wire.Digest)
	// Digest waits for this replica's sum at a checkpoint.
	Digest(ctx context.Context, index uint64) *wire.Digest
	// Verify has all replicas compare their states now.
	Verify(ctx context.Context) (*wire.Verification, error)
}

// Term is one leadership of this member, begun with the machine up to date.
type Term interface {
	Number() uint64
	Done() <-chan struct{}
	// Submit puts an entry into the log, after those before. After an error the term is over.
	Submit(data []byte) (consensus.Proposal, error)
	// Confirm returns nil only if a majority still followed this term after the call began.
	Confirm() error
}

// Origin is who is at the other end of a link, by its certificate.
type Origin struct {
	ID, Name string
	Member   bool // a relay, whose Hellos say who its clients are
	Replica  bool
	Admin    bool
}
