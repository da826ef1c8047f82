// Package history is the record of one round of a fault test: what the clients asked and heard,
// and what was done to the cell meanwhile. All of its times are on one true clock.
package history

import (
	"math"
	"time"

	"chubby/internal/wire"
)

// Never is later than every time.
const Never = time.Duration(math.MaxInt64)

// Auditor is the client that looks at the cell after all the others have left.
const Auditor = "auditor"

// Verb says what a request does, and which fields it and its reply use.
type Verb string

// The verbs. Package workload translates each to a driver's call.
const (
	Connect Verb = "connect" // Number is the lease in ms, Value is Cached or not, DelayMs the grace period; gives the session
	Close   Verb = "close"
	State   Verb = "state"  // gives the session's state, or Dropped, as Text
	Read    Verb = "read"   // gives the generation and the value
	Write   Verb = "write"  // Number is the required generation, or Any; gives the new one
	Delete  Verb = "delete" // recursive
	List    Verb = "list"
	Lock    Verb = "lock"  // Value is the note, and no timeout is a try; gives the token and the sequencer
	Valid   Verb = "valid" // Number is the token; LOCK_LOST means no
	Release Verb = "release"
	Check   Verb = "check"
	Peek    Verb = "peek"    // Read from the cache alone; TIMEOUT is a miss
	Commit  Verb = "commit"  // Write to Path and to its sibling "b", in one transaction, with Limit bytes of Ballast between
	Create  Verb = "create"  // an ephemeral file, in place of any other
	Drop    Verb = "drop"    // closes the handle of the file created with Value
	Holders Verb = "holders" // gives the notes of those that stand
	Waiters Verb = "waiters"
	Force   Verb = "force"
	Expire  Verb = "expire" // Number is the session
	Watch   Verb = "watch"  // recursive
	Poll    Verb = "poll"   // gives the paths of the queued changes, and Resync

	ReadTree   Verb = "tree"   // gives the revision, and path=value for each file; of those in OnceDir, only the latest
	FollowTree Verb = "follow" // the round's root
	Copy       Verb = "copy"   // gives what ReadTree does, from the session's follower
)

// Special arguments and results.
const (
	Any     = -1 // a write's Number: no condition
	Shared  = -1 // a lock's Limit: any number of holders
	Cancel  = 1  // a bit of a lock's Number: the wait ends by a cancel, not by a deadline
	Linger  = 2  // another: the hold counts as valid for as long as it has time remaining
	Cached  = "cached"
	Dropped = "dropped" // expired straight from safe
	Resync  = "resync"
)

// Request is one call of a client. No text in it has white space.
type Request struct {
	Verb      Verb
	TimeoutMs int64  `json:",omitempty"`
	Path      string `json:",omitempty"`
	Value     string `json:",omitempty"` // never used twice
	Number    int64  `json:",omitempty"`
	Sequencer string `json:",omitempty"`
	Limit     int    `json:",omitempty"` // 0 for an exclusive lock
	DelayMs   int64  `json:",omitempty"`
}

// Reply is the outcome of a request, which took place between Begin and End.
type Reply struct {
	Begin, End time.Duration
	Code       wire.Code `json:",omitempty"`
	Result     int64     `json:",omitempty"`
	Text       string    `json:",omitempty"`
	Items      []string  `json:",omitempty"`
}

// Op is a request with its reply.
type Op struct {
	Client  string
	Session int64
	Request
	Reply
}

// OK reports whether the call succeeded.
func (r Reply) OK() bool { return r.Code == wire.Code_OK }

// Unknown reports whether the call may or may not have applied.
func (r Reply) Unknown() bool { return r.Code == wire.Code_OUTCOME_UNKNOWN }

// Answered reports whether the outcome is the cell's verdict on a file or a sequencer.
func (r Reply) Answered() bool {
	return r.OK() || r.Code == wire.Code_NOT_FOUND || r.Code == wire.Code_CONFLICT || r.Code == wire.Code_STALE_SEQUENCER
}

// Fault is something done to the cell or to a client.
type Fault struct {
	Kind, Target string
	Begin, End   time.Duration
	Severs       []string // the clients that it may keep from a working master
}

// Replica is a member's state at the end.
type Replica struct {
	Name   string
	Index  uint64
	Digest string
}

// Span is when a call was made, and when it returned.
type Span struct{ Begin, End time.Duration }

// Death is that of a client which held a lock of its own, and which nobody witnessed.
type Death struct {
	Lease, At time.Duration
	Refusals  []Span // the tries of another client, one after another, that found the lock still held
}

// History is one round. It uses paths that no other round does.
type History struct {
	Name       string
	Seed       uint64
	Floor      int64         // the highest token or generation of earlier rounds
	Slack      time.Duration // how long the machine itself may keep a client from running
	Calm       time.Duration // when the last fault ended
	Stuck      []string      // the clients that had not got their work done long after that
	Faults     []Fault
	Replicas   []Replica
	Breaches   []string // of Raft's rules, as seen by the stores, and members that failed or that should have
	Outages    []string // majorities that were up and connected, and committed nothing
	Excesses   []string // of memory
	Lapses     []string // of what a client.Client promises
	Deaths     []Death
	Ops        []*Op    // in order of Begin
	StaleReads []string // by clients whose calls are not in Ops
}

// Highest returns the Floor of the next round.
func (h *History) Highest() int64 {
	highest := h.Floor
	for _, op := range h.Ops {
		if op.Numbered() {
			highest = max(highest, op.Result)
		}
	}
	return highest
}

// Numbered reports whether the Result is a new number from the cell's counter.
func (op *Op) Numbered() bool {
	return op.OK() && (op.Verb == Lock || op.Verb == Write || op.Verb == Commit)
}
