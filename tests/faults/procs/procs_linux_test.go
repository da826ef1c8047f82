package procs

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"
	"time"

	"chubby/internal/clock"
	"chubby/tests/cell"
	"chubby/tests/conformance/checkout"
	"chubby/tests/faults/check"
	"chubby/tests/faults/history"
	"chubby/tests/faults/workload"
)

var (
	minutes  = flag.Float64("minutes", 0.15, "how long to inject faults")
	seed     = flag.Uint64("seed", 1, "the seed of the run")
	evidence = flag.String("evidence", "../../../build/faults", "the folder for the histories of failures; empty for none")
)

const (
	roundLength  = 30 * time.Second
	roundsPerEra = 20 // or half of the run, if that is less
)

// run is a line of cells, each restored from the backup of the one before.
type run struct {
	name    string // with which those of its histories begin
	random  *rand.Rand
	drivers checkout.Drivers
	backup  string
	files   []string // in the backup
	floor   int64

	length              time.Duration // of the faults so far
	rounds, faults, ops int
	kinds               map[string]int
}

func TestMain(m *testing.M) { cell.Main(m) }

func newRun(t *testing.T, name string) *run {
	return &run{name: name, random: rand.New(rand.NewPCG(*seed, 0)), drivers: build(t), kinds: map[string]int{}}
}

func wantedLength() time.Duration { return time.Duration(*minutes * float64(time.Minute)) }

func TestProcesses(t *testing.T) {
	r, total, backups := newRun(t, "procs"), wantedLength(), t.TempDir()
	eraLength := min(roundsPerEra*roundLength, max(total/2, min(total, 2*roundLength)))
	// The last era only checks its restore.
	for n, more := 0, true; more && !t.Failed(); n++ {
		left := total - r.length
		more = left > 0
		t.Run(fmt.Sprint("era", n), func(t *testing.T) {
			e := startEra(t, r.random, cell.Options{Replicas: 3 + n%2*2, Backup: r.backup}, r.drivers)
			if r.backup != "" {
				e.checkRestore(r.files, r.floor)
			}
			if more {
				r.live(e, min(left, eraLength))
				r.backup = filepath.Join(backups, fmt.Sprint(n))
				r.files = e.backUp(r.backup)
			}
		})
	}
	fmt.Printf("processes: %v\nprocesses: %s\n", r.kinds, r.totals())
}

func (r *run) totals() string {
	return fmt.Sprintf("%.1f minutes of faults in %d rounds, %d faults, %d operations", r.length.Minutes(), r.rounds, r.faults, r.ops)
}

func (r *run) live(e *era, length time.Duration) {
	if r.backup != "" {
		e.awaitThaw()
	}
	nemesis, leases := r.plan(e, length)
	for ; length > 0; length -= roundLength {
		r.round(e, nemesis, min(length, roundLength), leases)
	}
}

// plan returns a nemesis and the clients' leases. Less than a whole round gets faults that are shorter and come sooner.
func (r *run) plan(e *era, length time.Duration) (*workload.Nemesis, []time.Duration) {
	nemesis := &workload.Nemesis{Kinds: e.kinds(), Random: r.random, Now: clock.Now, Gap: 1200 * time.Millisecond, Longest: 5 * time.Second, Finale: e.bareMajority}
	leases := []time.Duration{time.Second, 2 * time.Second, 3 * time.Second, 12 * time.Second}
	if length < roundLength {
		nemesis.Gap, nemesis.Longest, leases = nemesis.Gap/2, nemesis.Longest/2, leases[:3]
	}
	return nemesis, leases
}

// round makes and checks one history. Of that the run keeps only the totals, and the highest number, which later ones must be above.
func (r *run) round(e *era, nemesis *workload.Nemesis, length time.Duration, leases []time.Duration) *history.History {
	r.rounds++
	h := &history.History{Name: fmt.Sprintf("%s-%d-%d", r.name, *seed, r.rounds), Seed: *seed, Floor: r.floor, Slack: 2 * time.Second}
	e.round(h, nemesis, length, leases)
	if err := check.All(h); err != nil {
		e.t.Fatal(h.Report(*evidence, err))
	}
	r.floor, r.length, r.ops = h.Highest(), r.length+length, r.ops+len(h.Ops)
	for _, f := range h.Faults {
		if nemesis.Errand == nil || f.Kind != nemesis.Errand.Name {
			r.faults++
			r.kinds[f.Kind]++
		}
	}
	fmt.Fprintln(os.Stderr, "so far:", r.totals())
	return h
}
