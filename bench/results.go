//go:build linux

package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"runtime"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

type unit string

const (
	perSecond       unit = "/s" // the only one of which more is better
	wholeSeconds    unit = "s"
	milliseconds    unit = "ms"
	microseconds    unit = "µs"
	megabytes       unit = "MB"
	kibibytes       unit = "KiB"
	microsPerSecond unit = "µs/s" // of processor time
	percentOfCore   unit = "% of a core"
	times           unit = "x"
	count           unit = ""
)

// sample is the outcome of one round.
type sample struct {
	value      float64
	times      []time.Duration // of single calls, where there are any
	processor  float64         // microseconds of the servers' processor time for a call, where that was measured
	unfinished bool            // the system ran out of time, so there is no value
}

// of gives the median of some times, in a unit of time.
func (u unit) of(took ...time.Duration) sample {
	one := map[unit]time.Duration{wholeSeconds: time.Second, milliseconds: time.Millisecond, microseconds: time.Microsecond}[u]
	result := sample{value: float64(quantile(took, 0.5)) / float64(one)}
	if len(took) > 1 {
		result.times = took
	}
	return result
}

func quantile[T cmp.Ordered](values []T, q float64) T {
	return slices.Sorted(slices.Values(values))[int(q*float64(len(values)))]
}

func mean(took []time.Duration) time.Duration { return sum(took) / time.Duration(len(took)) }

// target is what Chubby is meant to reach.
type target struct {
	Kind  string  `json:"kind"` // "lead" over the better rival, "at most" or "at least"
	Value float64 `json:"value"`
}

func lead(ratio float64) *target    { return &target{"lead", ratio} }
func atMost(value float64) *target  { return &target{"at most", value} }
func atLeast(value float64) *target { return &target{"at least", value} }

// row is one case, with a figure for each system or client.
type row struct {
	Suite   string             `json:"suite"`
	Case    string             `json:"case"`
	Unit    unit               `json:"unit"`
	Figures map[string]*figure `json:"figures"`
	Target  *target            `json:"target,omitempty"`
	Ratio   float64            `json:"ratio,omitempty"` // how many times better Chubby is than the better rival
	Met     *bool              `json:"met,omitempty"`

	ToFloor   float64 `json:"to_floor,omitempty"`       // how many times better the floor is than Chubby
	Processor *row    `json:"processor_time,omitempty"` // of all the servers together, for one call
}

type figure struct {
	Median     float64   `json:"median"` // of the rounds
	Rounds     []float64 `json:"rounds"`
	P50Ms      float64   `json:"p50_ms,omitempty"` // of the calls of all rounds
	P99Ms      float64   `json:"p99_ms,omitempty"`
	TimesGo    float64   `json:"times_go,omitempty"`
	Unfinished bool      `json:"unfinished,omitempty"`

	calls []time.Duration
}

// newRow returns a row that enters the results with its first sample.
func newRow(name string, u unit, t *target) *row {
	return &row{Suite: results.suite, Case: name, Unit: u, Target: t, Figures: map[string]*figure{}}
}

func (r *row) add(column string, s sample) {
	text := r.Unit.format(s.value)
	if s.unfinished {
		text = unfinishedText
	}
	log.Printf("%s: %s: %s %s", r.Suite, r.Case, column, text)
	results.mu.Lock()
	defer results.mu.Unlock()
	if len(r.Figures) == 0 {
		results.Rows = append(results.Rows, r)
	}
	r.record(column, s)
}

func (r *row) record(column string, s sample) {
	f := cmp.Or(r.Figures[column], &figure{})
	r.Figures[column] = f
	f.Unfinished = f.Unfinished || s.unfinished
	f.Rounds, f.calls = append(f.Rounds, s.value), append(f.calls, s.times...)
	f.Median = quantile(f.Rounds, 0.5)
	if n := len(f.Rounds); n%2 == 0 {
		f.Median = (f.Median + slices.Sorted(slices.Values(f.Rounds))[n/2-1]) / 2
	}
	if len(f.calls) > 0 {
		f.P50Ms, f.P99Ms = quantile(f.calls, 0.5).Seconds()*1e3, quantile(f.calls, 0.99).Seconds()*1e3
	}
	r.judge()
	if s.processor > 0 {
		if r.Processor == nil {
			r.Processor = &row{Suite: r.Suite + ": the servers' processor time for a call", Case: r.Case, Unit: microseconds, Figures: map[string]*figure{}}
		}
		r.Processor.record(column, sample{value: s.processor})
	}
}

// divide fills the row with the quotient of Chubby's figures in two others, if both were measured.
func (r *row) divide(a, b *row) {
	if a, b := a.Figures["chubby"], b.Figures["chubby"]; a.isPositive() && b.isPositive() {
		r.add("chubby", sample{value: a.Median / b.Median})
	}
}

// isPositive is true of a figure that can be part of a ratio.
func (f *figure) isPositive() bool { return f != nil && !f.Unfinished && f.Median > 0 }

// lead is how many times better a is than b.
func (u unit) lead(a, b *figure) float64 {
	if u == perSecond {
		return a.Median / b.Median
	}
	return b.Median / a.Median
}

// judge sets Chubby against the floor, and the rivals that have finished.
func (r *row) judge() {
	ours := r.Figures["chubby"]
	var leads []float64
	for name, f := range r.Figures {
		if base := r.Figures["go"]; base != nil {
			f.TimesGo = f.Median / base.Median
		} else if name == "chubby" || !ours.isPositive() || !f.isPositive() {
			continue
		} else if name == floor {
			r.ToFloor = r.Unit.lead(f, ours)
		} else {
			leads = append(leads, r.Unit.lead(ours, f))
		}
	}
	if r.Ratio = 0; len(leads) > 0 {
		r.Ratio = slices.Min(leads)
	}
	switch t := r.Target; {
	case t == nil || ours == nil:
	case ours.Unfinished:
		r.Met = new(false)
	case t.Kind == "at most":
		r.Met = new(ours.Median <= t.Value)
	case t.Kind == "at least":
		r.Met = new(ours.Median >= t.Value)
	case r.Ratio > 0:
		r.Met = new(r.Ratio >= t.Value)
	}
}

const reportFormat = 1

type report struct {
	Format   int               `json:"format"`
	Date     string            `json:"date"`
	Commit   string            `json:"commit"`
	Hardware string            `json:"hardware"`
	Load     float64           `json:"load_before"` // the machine's load average
	Versions map[string]string `json:"versions"`
	Settings map[string]string `json:"settings"`
	Notes    []string          `json:"notes,omitempty"`
	Rows     []*row            `json:"rows"`

	mu    sync.Mutex
	suite string // the one that is running
}

var results report

func (r *report) describeRun() {
	var machine unix.Sysinfo_t
	must(unix.Sysinfo(&machine))
	_, rest, _ := strings.Cut(string(get(os.ReadFile("/proc/cpuinfo"))), "model name\t: ")
	processor, _, _ := strings.Cut(rest, "\n")
	r.Format, r.Date = reportFormat, time.Now().UTC().Format(time.DateOnly)
	r.Commit, _ = firstLine("git", "describe", "--always", "--dirty")
	r.Hardware = fmt.Sprintf("%d cores of %s, %.0f GiB", runtime.NumCPU(), cmp.Or(processor, runtime.GOARCH),
		float64(machine.Totalram)*float64(machine.Unit)/(1<<30))
	r.Load = float64(machine.Loads[0]) / (1 << 16)
	r.Versions, r.Settings = map[string]string{"go": runtime.Version()}, map[string]string{}
	for name, command := range map[string][]string{"kernel": {"uname", "-sr"}, "python": {*python, "--version"}, "java": {"java", "--version"}} {
		if version, err := firstLine(command...); err == nil {
			r.setVersion(name, version)
		}
	}
	for _, name := range []string{"rounds", "faults", "seconds", "warm", "sync-delay", "link-delay", "tls"} {
		r.Settings[name] = flag.Lookup(name).Value.String()
	}
}

func (r *report) setVersion(name, version string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.Versions[name] = version
}

// note adds a sentence below the tables, once.
func (r *report) note(text string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !slices.Contains(r.Notes, text) {
		log.Print(text)
		r.Notes = append(r.Notes, text)
	}
}

func (r *report) load(path string) {
	data := get(os.ReadFile(path))
	var head struct{ Format int }
	must(json.Unmarshal(data, &head))
	check(head.Format == reportFormat, "%s has format %d, and this benchmark reads format %d", path, head.Format, reportFormat)
	must(json.Unmarshal(data, r))
}

// publish prints the tables, and writes them beside the JSON and the chart.
func (r *report) publish() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.Rows) == 0 {
		return nil
	}
	data, err := json.MarshalIndent(r, "", "  ")
	tables := r.markdown()
	defer fmt.Print("\n", tables)
	return errors.Join(err,
		os.WriteFile(*outFlag+".json", append(data, '\n'), 0o644),
		os.WriteFile(*outFlag+".md", []byte(tables), 0o644),
		os.WriteFile(*outFlag+".svg", []byte(chart(r.Rows)), 0o644))
}
