package crowds

import (
	"context"
	"errors"
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"chubby/client"
	"chubby/internal/wait"
	"chubby/internal/wire"
	"chubby/tests/cell"
)

var duration = flag.Duration("duration", 15*time.Second, "of each case of BenchmarkBystander")

// sessionsPerProcess keeps an agent, which has two descriptors for each, within a limit of 20,000.
const sessionsPerProcess = 2500

// scene is a cell with a careless neighbour, who comes either through agents or over the network.
type scene struct {
	*cell.Cell
	b          *testing.B
	admin      *client.Session
	network    bool
	neighbours []*cell.Process
}

// trouble sets a scene up, and returns what then happens while the bystander is measured, or nil.
type trouble struct {
	name       string
	options    cell.Options
	agentsOnly bool
	prepare    func(s *scene) (happen func())
}

var troubles = []trouble{
	{name: "nothing", prepare: func(*scene) func() { return nil }},
	{name: "rm -r under 10000 watchers", prepare: func(s *scene) func() {
		s.fill("/app/old", 2000, 10)
		s.start("watches a tree", 10000)
		return func() {
			cell.OK(s.b, s.admin.Delete(cell.Context(s.b), "/app/old", client.DeleteOptions{Recursive: true}))
		}
	}},
	{name: "master killed under 10000 followers", prepare: func(s *scene) func() {
		s.start("follows a file", 10000)
		return s.Master().Kill
	}},
	{name: "large writes on a slow link", options: cell.Options{Replicas: 1, Proxied: true}, agentsOnly: true, prepare: func(s *scene) func() {
		s.Member("r1").Proxy.Throttle(500_000)
		s.start("writes large files", 1)
		return nil
	}},
	{name: "large reads on a slow link", options: cell.Options{Replicas: 1, Proxied: true}, agentsOnly: true, prepare: func(s *scene) func() {
		s.fill("/big", largeFiles, wire.MaxFileBytes)
		s.Member("r1").Proxy.Throttle(500_000)
		s.start("reads large files", 1)
		return nil
	}},
	{name: "200 readers are stopped", prepare: func(s *scene) func() {
		s.fill("/big", largeFiles, wire.MaxFileBytes)
		s.start("reads large files", 200)
		return s.neighbours[0].Pause
	}},
	{name: "16384 leaked watches and an import", prepare: func(s *scene) func() { s.start("leaks watches", 4); return nil }},
	{name: "1000 followers of a megabyte", prepare: func(s *scene) func() {
		s.start("follows a file", 1000)
		return func() {
			for end := time.Now().Add(*duration - time.Second); time.Now().Before(end); time.Sleep(time.Second) {
				cell.Write(s.b, s.admin, "/hot", string(make([]byte, wire.MaxFileBytes)))
			}
		}
	}},
	{name: "link to the master is cut", options: cell.Options{Proxied: true}, agentsOnly: true, prepare: func(s *scene) func() {
		master := s.Master()
		return func() { s.CutBetween(s.Member("a1"), master) }
	}},
	{name: "flood of connects", prepare: func(s *scene) func() { s.start("connects", 256); return nil }},
	{name: "small writes flat out", prepare: func(s *scene) func() { s.start("writes small files", 16); return nil }},
	{name: "large writes flat out", prepare: func(s *scene) func() { s.start("writes large files", 16); return nil }},
}

// BenchmarkBystander measures a session that holds a lock and makes small calls, beside a careless neighbour
// who uses the same member. Run it as root: only then is a neighbour on a socket another principal.
func BenchmarkBystander(b *testing.B) {
	for _, trouble := range troubles {
		for _, way := range []string{"agent", "network"} {
			if way == "agent" || !trouble.agentsOnly {
				b.Run(trouble.name+"/"+way, func(b *testing.B) { trouble.measure(b, way == "network") })
			}
		}
	}
}

func (t trouble) measure(b *testing.B, network bool) {
	t.options.Agents = 1
	t.options.DefaultTimeout = true
	s := &scene{Cell: cell.Start(b, t.options), b: b, network: network}
	s.admin = s.Connect(long)
	bystander := s.Member("a1").Connect(client.Options{})
	if network {
		bystander = s.Connect(client.Options{Credentials: s.Issue("bystander", false)})
	}
	hold := cell.Lock(b, bystander, "/bystander", client.LockOptions{})
	happen := t.prepare(s)

	ctx, stop := context.WithTimeout(b.Context(), *duration)
	defer stop()
	var observers sync.WaitGroup
	var times []time.Duration
	var failures error
	observers.Go(func() { times, failures = makeSmallCalls(ctx, bystander) })
	invalid := 0
	observers.Go(func() {
		for wait.Sleep(ctx, time.Millisecond) {
			if !hold.Valid() {
				invalid++
			}
		}
	})
	if time.Sleep(time.Second); happen != nil {
		happen()
	}
	observers.Wait()

	cell.OK(b, failures)
	slices.Sort(times)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(times[len(times)/2].Seconds()*1000, "median-ms")
	b.ReportMetric(times[len(times)-1].Seconds()*1000, "slowest-ms")
	b.ReportMetric(float64(invalid), "invalid-ms")
	b.ReportMetric(float64(s.peakMemoryMiB()), "daemon-MiB")
	for _, p := range s.neighbours {
		if p.Stderr() != "" {
			b.Log("the neighbour was told: ", p.Stderr())
		}
	}
}

// makeSmallCalls returns how long each took.
func makeSmallCalls(until context.Context, s *client.Session) (times []time.Duration, failures error) {
	ctx := context.WithoutCancel(until)
	var hold *client.Hold
	calls := []func() error{
		func() (err error) { hold, err = s.Lock(ctx, "/small", client.LockOptions{}); return err },
		func() error { _, err := s.Write(ctx, "/small", []byte("x"), client.WriteOptions{}); return err },
		func() error { _, _, err := s.Read(ctx, "/small"); return err },
		func() error { return hold.Release(ctx) },
	}
	for i := 0; wait.Sleep(until, 5*time.Millisecond) && failures == nil; i++ {
		began := time.Now()
		failures = calls[i%len(calls)]()
		times = append(times, time.Since(began))
	}
	return times, failures
}

func (s *scene) fill(dir string, files, size int) {
	cell.OK(s.b, fill(cell.Context(s.b), s.admin, dir, files, size))
}

// start runs neighbours with so many sessions in all, and waits until they are going.
func (s *scene) start(habit string, count int) {
	self, err := os.Executable()
	cell.OK(s.b, err)
	address, credentials := s.Addresses(), ""
	if s.network {
		credentials = s.Issue("neighbour", false)
	}
	for first := 0; first < count; first += sessionsPerProcess {
		if agent := s.Member("a1"); !s.network {
			if first > 0 {
				agent = s.AddAgent()
			}
			address = agent.Socket
			openToAll(s.b, strings.TrimPrefix(address, "unix:"))
		}
		cmd := exec.Command(self, neighbourArgument, habit, strconv.Itoa(min(count-first, sessionsPerProcess)), address, credentials)
		_, err := cmd.StdinPipe()
		cell.OK(s.b, err)
		p := cell.Launch(s.b, cmd)
		cell.Eventually(s.b, "the neighbour to be ready", func() bool { return p.Stdout() != "" || !p.Running() })
		cell.Expect(s.b, p.Running(), "the neighbour has failed: %s", p.Stderr())
		s.neighbours = append(s.neighbours, p)
	}
}

// openToAll lets any user reach a socket in the test's own folders.
func openToAll(b *testing.B, socket string) {
	err := os.Chmod(socket, 0o666)
	for dir := filepath.Dir(socket); strings.HasPrefix(filepath.Dir(dir), filepath.Clean(os.TempDir())); dir = filepath.Dir(dir) {
		err = errors.Join(err, os.Chmod(dir, 0o711))
	}
	cell.OK(b, err)
}

func (s *scene) peakMemoryMiB() (most int) {
	for _, m := range s.Running() {
		peak, err := m.Process().PeakMemoryMiB()
		cell.OK(s.b, err)
		most = max(most, peak)
	}
	return most
}
