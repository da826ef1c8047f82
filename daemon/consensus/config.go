package consensus

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"time"

	"github.com/hashicorp/raft"
)

// Entry is one committed proposal. Its Data must not be changed.
type Entry struct {
	Index, Term uint64
	Data        []byte
}

// Machine is the replicated state. Its methods are never called concurrently.
type Machine interface {
	// Apply takes committed entries in order. Indexes rise but may skip.
	Apply(entries []Entry)
	// Snapshot returns at once. The result's WriteTo runs concurrently with later calls.
	Snapshot() io.WriterTo
	// Restore replaces the whole state with a snapshot.
	Restore(io.Reader) error
}

// Network connects members. Its connections are authenticated: each end knows which member the other is.
type Network interface {
	// Dial's error wraps the system's connection-refused error when the member's port refuses.
	// The context bounds only the dialling.
	Dial(ctx context.Context, memberID string) (net.Conn, error)
	// Accept fails only once the network is closed.
	Accept() (conn net.Conn, memberID string, err error)
	Close() error
}

// Store is a member's durable state. It must be safe for concurrent use.
type Store interface {
	raft.LogStore
	raft.StableStore
	Snapshots() raft.SnapshotStore
	// Failed is closed when the store can no longer be used; Err then says why.
	Failed() <-chan struct{}
	Err() error
	// WriteStalledFor is the age of the write in progress, or zero if there is none.
	WriteStalledFor() time.Duration
}

// Config describes one member. ID, Store, Network and Machine are required.
type Config struct {
	ID       string
	Store    Store // stays the caller's to close, after Stop
	Network  Network
	Machine  Machine
	Logger   *slog.Logger
	Observer Observer

	// FailoverTimeout is how long a leader may stall before it is replaced. Every other timer derives from it.
	FailoverTimeout time.Duration

	// A snapshot is due after this many entries or bytes of entries, and later when the state is large.
	SnapshotEntries uint64
	SnapshotBytes   uint64
}

// DefaultFailoverTimeout suits a local network and solid-state disks.
const DefaultFailoverTimeout = 250 * time.Millisecond

// DefaultSnapshotBytes is the default of Config.SnapshotBytes, and of the setting snapshot_after.
const DefaultSnapshotBytes = 64 << 20

// MaxEntryBytes is the largest proposal: with its ID, it makes an entry of at most 8 MiB.
const MaxEntryBytes = 8<<20 - binary.MaxVarintLen64

const (
	minFailoverTimeout     = 10 * time.Millisecond
	defaultSnapshotEntries = 32 << 10

	// maxBatchEntries is how many entries Raft reads into memory for one follower, and how many it queues.
	maxBatchEntries = 32
	// maxAppendBytes bounds the entries in one message; a larger entry travels alone.
	maxAppendBytes = 1 << 20
	// maxProposals keeps Raft's queue from filling. Handing a proposal to a full queue would block until the
	// main loop runs again, which on a hung disk is never, even after the term has ended.
	maxProposals = maxBatchEntries / 2
	// minTrailingEntries stay in the log behind a snapshot. A follower that lacks only what was just committed
	// then gets entries, and not the whole snapshot.
	minTrailingEntries = 2 * maxProposals
	maxIdleConns       = 4 + maxAhead

	never = 100 * 365 * 24 * time.Hour
)

func (c Config) withDefaults() (Config, error) {
	if c.ID == "" || c.Store == nil || c.Network == nil || c.Machine == nil {
		return c, errors.New("consensus needs an ID, a store, a network and a machine")
	}
	c.Logger = cmp.Or(c.Logger, slog.New(slog.DiscardHandler))
	c.Observer = cmp.Or[Observer](c.Observer, noObserver{})
	c.FailoverTimeout = cmp.Or(c.FailoverTimeout, DefaultFailoverTimeout)
	c.SnapshotEntries = cmp.Or(c.SnapshotEntries, defaultSnapshotEntries)
	c.SnapshotBytes = cmp.Or(c.SnapshotBytes, DefaultSnapshotBytes)
	if c.FailoverTimeout < minFailoverTimeout {
		return c, fmt.Errorf("the fail-over timeout is %v: use %v or more", c.FailoverTimeout, minFailoverTimeout)
	}
	return c, nil
}

// silenceLimit is how long after its last message a leader is given up on. Raft's heartbeats are up to a fifth of this apart,
// so a leader that stalls for less than FailoverTimeout stays, even if it was just about to send one.
func (c *Config) silenceLimit() time.Duration { return c.FailoverTimeout * 5 / 4 }

// stallLimit is how long a disk write may take before the disk counts as hung.
func (c *Config) stallLimit() time.Duration { return 4 * c.FailoverTimeout }

// ioTimeout is how long a dial or a connection may make no progress.
func (c *Config) ioTimeout() time.Duration { return 8 * c.FailoverTimeout }

// raftConfig leaves the election timers off. A lone voter could otherwise be elected before startRaft has
// registered the observer that makes its Term.
func (c *Config) raftConfig() *raft.Config {
	return &raft.Config{
		ProtocolVersion:    raftProtocol,
		LocalID:            raft.ServerID(c.ID),
		HeartbeatTimeout:   never,
		ElectionTimeout:    never,
		LeaderLeaseTimeout: c.silenceLimit(),
		// Only delays when followers of an idle cell apply the last entry.
		CommitTimeout:            c.FailoverTimeout / 2,
		MaxAppendEntries:         maxBatchEntries,
		BatchApplyCh:             true,
		SnapshotInterval:         never,
		NoSnapshotRestoreOnStart: true,
		NoLegacyTelemetry:        true,
		Logger:                   newRaftLogger(c.Logger),
	}
}
