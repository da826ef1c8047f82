package observe

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"golang.org/x/net/netutil"

	"chubby/daemon/master"
	"chubby/daemon/relay"
	"chubby/internal/descriptors"
	"chubby/internal/wire"
)

const (
	httpTimeout        = 10 * time.Second
	maxScrapes         = 4
	maxHTTPConnections = 32
)

// MetricsConfig is what the metrics are read from.
type MetricsConfig struct {
	Log      *Log
	Reporter *Reporter
	Status   func(context.Context) *wire.Status
	Relay    *relay.Relay
	Buffers  *wire.Budget
	Replica  *Replica // nil on an agent
}

// ServeMetrics answers /metrics, /livez (the member runs) and /readyz (it reaches a master that has a quorum).
func ServeMetrics(address string, config MetricsConfig) (stop func(), err error) {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, fmt.Errorf("cannot serve metrics: %w; choose another address with --metrics", err)
	}
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}), collector{config})
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{MaxRequestsInFlight: maxScrapes}))
	mux.HandleFunc("GET /livez", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") })
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, request *http.Request) {
		if config.Status(request.Context()).Quorum {
			fmt.Fprintln(w, "ok")
		} else {
			http.Error(w, "no master with a quorum is in reach", http.StatusServiceUnavailable)
		}
	})
	server := &http.Server{
		Handler: mux, ReadTimeout: httpTimeout, WriteTimeout: httpTimeout,
		ErrorLog: slog.NewLogLogger(config.Log.logger.Handler(), slog.LevelDebug),
	}
	server.SetKeepAlivesEnabled(false) // idle connections would count against maxHTTPConnections
	var serving sync.WaitGroup
	serving.Go(func() { _ = server.Serve(netutil.LimitListener(listener, maxHTTPConnections)) }) // until Close
	config.Log.logger.Info("metrics are on", "address", listener.Addr())
	return func() { server.Close(); serving.Wait() }, nil
}

// collector reads the figures at each scrape. It describes none in advance, since they depend on the role.
type collector struct{ config MetricsConfig }

func (collector) Describe(chan<- *prometheus.Desc) {}

func (c collector) Collect(metrics chan<- prometheus.Metric) {
	out := figures(metrics)
	leader, _ := c.config.Reporter.config.Master.Get()
	out.gauge("has_master", "1 if this member knows of a master.", oneIf(leader.Member != ""))
	out.gauge("term", "The Raft term, which rises with each election.", leader.Term)
	out.gauge("newest_cell_version", "The newest cell version that this member's build can run.", wire.NewestCellVersion)
	out.counter("log_lines_dropped_total", "Lines that the log did not take.", c.config.Log.queue.Dropped())
	out.counter("clients_refused_total", "Clients turned away for want of file descriptors.", descriptors.Process().Refused())
	out.gauge("spare_connections", "Connections that another replica's clients keep open here, in case it fails.", uint64(descriptors.Process().Lent()))
	c.collectRelay(out)
	if r := c.config.Replica; r != nil {
		r.Instruments.collect(metrics)
		collectFigures(out, r.Server.Figures())
		c.collectReplica(out, r)
	}
}

func (c collector) collectRelay(out figures) {
	stats := c.config.Relay.Stats()
	out.gauge("relay_clients", "Clients that this member carries to the master.", uint64(stats.Clients))
	out.gauge("relay_subscriptions", "Watches at the master that this member's clients share.", uint64(stats.Subscriptions))
	out.gauge("relay_cached_bytes", "The size of this member's cache for its clients.", uint64(stats.CachedBytes))
	out.counter("relay_cache_hits_total", "Reads that this member answered from that cache.", stats.Hits)
	out.counter("relay_fetches_total", "Reads that it fetched from the master for that cache.", stats.Fetches)
	out.counter("relay_uplinks_total", "Connections that it has made to a master for its clients.", stats.Uplinks)
	out.gauge("buffered_bytes", "What this member's clients have been sent and have yet to read.", uint64(max(0, c.config.Buffers.Used())))
	out.gauge("buffered_limit_bytes", "Past this, the clients that are furthest behind lose their connections.", wire.MaxBufferedBytes)
}

func collectFigures(out figures, f master.Figures) {
	for kind, results := range f.Requests {
		for code, count := range results {
			if count > 0 || wire.Code(code) == wire.Code_OK {
				labels := prometheus.Labels{"kind": master.RequestKind(kind).String(), "result": strings.ToLower(wire.Code(code).String())}
				out.add("requests_total", "Requests served as master, by kind and result.", prometheus.CounterValue, count, labels)
			}
		}
	}
	out.gauge("history_bytes", "The size of the history.", f.HistoryBytes)
	out.gauge("last_backup_timestamp_seconds", "When `chubby backup` last saved a backup, or 0 if it never has.", uint64(max(0, f.LastBackupUnixMs/1000)))
}

func (c collector) collectReplica(out figures, r *Replica) {
	stats, log := r.Server.Stats(), r.Node.Stats()
	out.gauge("is_master", "1 on the master.", oneIf(stats.Leading))
	out.gauge("commit_index", "The last log entry known to be committed.", log.CommitIndex)
	out.gauge("applied_index", "The last log entry applied here.", log.AppliedIndex)
	out.gauge("sessions", "Open sessions.", stats.Sessions)
	out.gauge("nodes", "Files and directories.", stats.Nodes)
	out.gauge("locks", "Locks that are held or waited for.", stats.Locks)
	out.gauge("stored_bytes", "What counts against the quota.", stats.StoredBytes)
	out.gauge("quota_bytes", "This replica's setting of the quota.", r.Server.Quota())
	out.gauge("session_bytes", "The replicated state that is outside the quota: sessions, locks, replies and the roster.", stats.SessionBytes)
	out.gauge("cell_version", "The cell's version.", uint64(r.Server.Version()))
	out.gauge("frozen", "1 while a restored cell waits out old leases.", oneIf(stats.Frozen))
	out.gauge("connections", "Connections from clients and relays.", uint64(stats.Links))
	out.counter("commands_total", "Commands proposed as master.", stats.Commands)
	out.counter("entries_total", "Log entries proposed as master.", stats.Entries)
	out.counter("queries_total", "Reads answered as master.", stats.Queries)
	out.counter("keepalives_total", "Session leases renewed as master.", stats.KeepAlives)
	out.counter("cache_renewals_total", "Cache leases renewed as master.", stats.CacheRenewals)
	out.counter("invalidations_total", "Cache invalidations sent as master.", stats.Invalidations)
	out.counter("session_expiries_total", "Sessions ended because their lease ran out.", stats.Expiries)
	out.counter("session_deaths_total", "Sessions ended because their process died.", stats.Deaths)
	if !stats.Leading {
		return
	}
	status := c.config.Reporter.ownView(r, true, nil)
	out.gauge("spare_failures", "How many more voters may fail. On the master only.", uint64(status.SpareFailures))
	out.gauge("replicas_differing", "Replicas whose state differed at the last comparison. On the master only.", uint64(len(status.Verification.Differing())))
	for _, m := range status.Members {
		labels := prometheus.Labels{"member": m.Name, "role": m.Role}
		out.add("member_up", "1 if the member answers. On the master only.", prometheus.GaugeValue, oneIf(m.Alive), labels)
		if m.LagEntries != nil {
			out.add("member_lag_entries", "Committed entries that the replica lacks. On the master only.", prometheus.GaugeValue, *m.LagEntries, labels)
		}
	}
}

type figures chan<- prometheus.Metric

func (f figures) gauge(name, help string, value uint64) {
	f.add(name, help, prometheus.GaugeValue, value, nil)
}

func (f figures) counter(name, help string, value uint64) {
	f.add(name, help, prometheus.CounterValue, value, nil)
}

func (f figures) add(name, help string, kind prometheus.ValueType, value uint64, labels prometheus.Labels) {
	f <- prometheus.MustNewConstMetric(prometheus.NewDesc("chubby_"+name, help, nil, labels), kind, float64(value))
}

func oneIf(condition bool) uint64 {
	if condition {
		return 1
	}
	return 0
}
