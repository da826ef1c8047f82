// Package verify finds a replica whose state differs from the others'.
//
// Raft gives every replica the same log. But a volume that was rolled back, failing memory or a bug can
// still leave one with another state, which nobody would see until that replica became the master.
//
// So the master logs a Checkpoint. Every replica hashes the state that this entry leaves, in the
// background and from a snapshot, so that writes go on. The master collects the sums. If some differ
// from that of a majority of the voters, it logs a Verdict, at which those replicas stop for good.
// If no sum has a majority, nobody can tell who is right: all go on, and the master raises the alarm.
package verify

import (
	"cmp"
	"context"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"chubby/internal/wait"
	"chubby/internal/wire"
)

const (
	// firstCheck is how soon a new master compares, since it may be the replica that is wrong.
	firstCheck = 10 * time.Second
	// leastPatience is how long the master waits for the others once it has its own sum. It waits
	// longer if that took longer.
	leastPatience = 5 * time.Second
	// partingDelay lets a master that is about to stop itself tell whoever asked.
	partingDelay = 200 * time.Millisecond
)

// Replica is one that takes part in a comparison.
type Replica struct {
	ID, Name string
	Voter    bool
}

// Config connects a Verifier to its member.
type Config struct {
	ID       string
	Logger   *slog.Logger
	Replicas func() []Replica
	Propose  func(context.Context, *wire.Command) (*wire.Result, error)
	// Ask returns another replica's sum at a checkpoint, or nil.
	Ask func(ctx context.Context, id string, index uint64) []byte
	// Quarantine stops this replica for good.
	Quarantine func(reason string)
}

// Verifier is one replica's part in the comparisons. It is safe for concurrent use.
type Verifier struct {
	hasher
	config Config
	turn   chan struct{} // held during a comparison
	last   atomic.Pointer[wire.Verification]

	newInterval atomic.Int64 // from Reschedule, or 0
	rescheduled chan struct{}
}

// New returns a verifier whose background work ends with ctx.
func New(ctx context.Context, config Config) *Verifier {
	return &Verifier{
		hasher: hasher{ctx: ctx, quarantine: config.Quarantine, arrived: make(chan struct{})},
		config: config, turn: make(chan struct{}, 1), rescheduled: make(chan struct{}, 1),
	}
}

// Last returns the latest comparison that this member has made in its present spell as master, or nil.
func (v *Verifier) Last() *wire.Verification { return v.last.Load() }

// Reschedule replaces the interval of this and every later Run, and has the next comparison made at once.
func (v *Verifier) Reschedule(interval time.Duration) {
	v.newInterval.Store(int64(interval))
	wait.Wake(v.rescheduled)
}

// Run compares at intervals, for one spell as master. It skips those for which possible says no.
func (v *Verifier) Run(ctx context.Context, interval time.Duration, possible func() bool) {
	defer v.last.Store(nil)
	for pause := min(firstCheck, interval); wait.SleepOrWake(ctx, pause, v.rescheduled); pause = cmp.Or(time.Duration(v.newInterval.Load()), interval) {
		if possible() {
			_, _ = v.Verify(ctx) // it fails only when this member is no longer the master
		}
	}
}

// Verify compares the replicas' states now. Only the master can.
func (v *Verifier) Verify(ctx context.Context) (*wire.Verification, error) {
	select {
	case v.turn <- struct{}{}:
		defer func() { <-v.turn }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	checkpoint, err := v.config.Propose(ctx, &wire.Command{Op: &wire.Command_Checkpoint{Checkpoint: &wire.Checkpoint{}}})
	if err != nil {
		return nil, err
	}
	result := &wire.Verification{Index: checkpoint.Index, UnixMs: time.Now().UnixMilli()}
	var own *wire.ReplicaDigest
	own, result.Replicas = v.collect(ctx, checkpoint.Index)
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	result.Agreed = majoritySum(result.Replicas)
	v.last.Store(result)
	return result, v.judge(ctx, result, own)
}

// collect returns every replica's sum, sorted by name, and this one's among them.
func (v *Verifier) collect(ctx context.Context, index uint64) (own *wire.ReplicaDigest, all []*wire.ReplicaDigest) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	own = &wire.ReplicaDigest{}
	var asking sync.WaitGroup
	for _, r := range v.config.Replicas() {
		digest := &wire.ReplicaDigest{Name: r.Name, Voter: r.Voter}
		if all = append(all, digest); r.ID == v.config.ID {
			own = digest
		} else {
			asking.Go(func() { digest.Sum = v.config.Ask(ctx, r.ID, index) })
		}
	}
	began := time.Now()
	own.Sum = v.Digest(ctx, index).Sum
	impatient := time.AfterFunc(leastPatience+4*time.Since(began), cancel)
	defer impatient.Stop()
	asking.Wait()
	slices.SortFunc(all, func(a, b *wire.ReplicaDigest) int { return cmp.Compare(a.Name, b.Name) })
	return own, all
}

func majoritySum(replicas []*wire.ReplicaDigest) []byte {
	voters, votes := 0, map[string]int{}
	for _, r := range replicas {
		if r.Voter {
			voters++
			votes[string(r.Sum)]++
		}
	}
	for sum, n := range votes {
		if sum != "" && n > voters/2 {
			return []byte(sum)
		}
	}
	return nil
}

// judge has the replicas that differ from the majority stop.
func (v *Verifier) judge(ctx context.Context, result *wire.Verification, own *wire.ReplicaDigest) error {
	differing := result.Differing()
	switch {
	case len(differing) == 0:
		return nil
	case result.Agreed == nil:
		v.config.Logger.Error("the replicas' states differ, and no majority of the voters says which is right; start any that are down, or add a replica, and run `chubby verify`",
			"index", result.Index, "replicas", differing)
		return nil
	}
	v.config.Logger.Error("some replicas' states differ from the majority's, so they will stop", "index", result.Index, "replicas", differing)
	verdict := &wire.Command{Op: &wire.Command_Verdict{Verdict: &wire.Digest{Index: result.Index, Sum: result.Agreed}}}
	if slices.Contains(differing, own.Name) {
		time.AfterFunc(partingDelay, func() { _, _ = v.config.Propose(v.ctx, verdict) }) // or else the next master finds the same
		return nil
	}
	_, err := v.config.Propose(ctx, verdict)
	return err
}
