package observe

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"chubby/daemon/consensus"
)

// Instruments are the figures that a replica must record as things happen. All others are read at each scrape.
// It is the consensus.Observer of its replica, and is safe for concurrent use.
type Instruments struct {
	sync, commit, lockWait prometheus.Histogram
	elections              *prometheus.CounterVec
}

// NewInstruments returns some that read zero.
func NewInstruments() *Instruments {
	histogram := func(name, help string, buckets ...float64) prometheus.Histogram {
		return prometheus.NewHistogram(prometheus.HistogramOpts{Namespace: "chubby", Name: name, Help: help, Buckets: buckets})
	}
	disk := []float64{.0001, .00025, .0005, .001, .0025, .005, .01, .025, .05, .1, .25, .5, 1, 2.5}
	i := &Instruments{
		sync:     histogram("sync_seconds", "How long this replica's disk took to store log entries.", disk...),
		commit:   histogram("commit_seconds", "From proposing a log entry as master until it had applied.", disk...),
		lockWait: histogram("lock_wait_seconds", "How long the locks granted as master had been waited for.", .001, .01, .1, 1, 10, 60, 600, 3600),
		elections: prometheus.NewCounterVec(prometheus.CounterOpts{
			Namespace: "chubby", Name: "elections_total", Help: "Elections that this replica has won, by why it stood.",
		}, []string{"reason"}),
	}
	for reason := range consensus.Reasons { // a series that began at 1 would show no increase
		i.elections.WithLabelValues(string(reason))
	}
	return i
}

// Synced implements consensus.Observer.
func (i *Instruments) Synced(took time.Duration) { i.sync.Observe(took.Seconds()) }

// Committed implements consensus.Observer.
func (i *Instruments) Committed(took time.Duration) { i.commit.Observe(took.Seconds()) }

// Elected implements consensus.Observer.
func (i *Instruments) Elected(why consensus.Reason) { i.elections.WithLabelValues(string(why)).Inc() }

// LockGranted is for master.Config.
func (i *Instruments) LockGranted(waited time.Duration) { i.lockWait.Observe(waited.Seconds()) }

func (i *Instruments) collect(metrics chan<- prometheus.Metric) {
	for _, c := range []prometheus.Collector{i.sync, i.commit, i.lockWait, i.elections} {
		c.Collect(metrics)
	}
}
