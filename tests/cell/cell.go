// Package cell runs cells of real daemons on loopback, for tests.
//
//	c := cell.Start(t, cell.Options{Replicas: 3})
//	s := c.Connect(client.Options{})
//	c.Master().Kill()
//
// Every helper fails the test rather than return an error, so call them from the test's goroutine.
// Everything ends with the test, and the daemons' logs are shown if it failed.
package cell

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"chubby/client"
)

// Patience bounds every wait. It is far more than any needs, so that a loaded machine passes.
const Patience = 60 * time.Second

// steady keeps a loaded machine from causing an election that the test did not ask for. A master that is killed or
// stopped is still replaced at once.
const steady = "--failover-timeout=2s"

// Options describe a cell.
type Options struct {
	Replicas int      // 0 for 3
	Agents   int      // added after the replicas
	Proxied  bool     // put a Proxy in front of each member, which Partition and Isolate need
	Backup   string   // restore the cell from this file
	Flags    []string // settings for every member, such as "--quota=1MiB"

	// DefaultTimeout leaves the members with the product's fail-over timeout. A machine that runs many cells at once
	// stalls a master for longer than that, so it is only for a test that takes an election at any moment in its stride.
	DefaultTimeout bool

	// NoRace keeps the race detector out of the daemons. It is for a test that bounds their memory, which the detector multiplies.
	NoRace bool
}

// Cell is a running cell. Its members are named r1, r2, ... and a1, a2, ...
type Cell struct {
	*Tool       // runs the command as an administrator, over the network
	Members     []*Member
	Credentials string // the path of an administrator's credentials, named "admin"
	Secret      string // the path of the replicas' secret, after Plan or ShareSecret

	options Options
	seeds   []string // that go with the secret

	mu      sync.Mutex // held from a daemon's start until it is listed
	daemons []*Process
}

// Start returns a cell in which every member has joined, and every replica that will vote does.
func Start(t testing.TB, options Options) *Cell {
	t.Helper()
	if options.Replicas == 0 {
		options.Replicas = 3
	}
	c := &Cell{Tool: newTool(t, raceEnabled && !options.NoRace), options: options}
	first := c.NewMember("r1")
	found := []string{"init"}
	if options.Backup != "" {
		found = []string{"restore", options.Backup, "--yes"}
	}
	c.MustRun(append(found, first.Flags()...)...)
	first.Start()
	c.Adopt(first)
	for range options.Replicas - 1 {
		c.Join("replica").Start()
	}
	for range options.Agents {
		c.Join("agent").Start()
	}
	c.WaitReady()
	c.Adopt(first) // credentials that name every replica
	return c
}

// Adopt makes the cell that a running replica belongs to the one that this Cell administers,
// with fresh Credentials. Call it after a restore.
func (c *Cell) Adopt(m *Member) {
	c.t.Helper()
	c.Credentials = c.issue(m, "admin", true)
	c.Env = []string{"CHUBBY_CREDENTIALS=" + c.Credentials}
	if !slices.Contains(c.Members, m) {
		c.Members = append(c.Members, m)
	}
}

// Issue makes credentials, and returns their path.
func (c *Cell) Issue(name string, admin bool) string {
	c.t.Helper()
	return c.issue(c.Master(), name, admin)
}

func (c *Cell) issue(m *Member, name string, admin bool) string {
	c.t.Helper()
	s := m.Connect(client.Options{})
	defer s.Close()
	text, err := s.IssueCredentials(Context(c.t), name, admin)
	must(c.t, err)
	path := filepath.Join(c.TempDir(), "credentials")
	must(c.t, os.WriteFile(path, text, 0o600))
	return path
}

// Invite returns a token for a "replica" or an "agent".
func (c *Cell) Invite(role string) string {
	c.t.Helper()
	s := c.Connect(client.Options{})
	defer s.Close()
	token, err := s.Invite(Context(c.t), role == "agent", time.Hour)
	must(c.t, err)
	return token
}

// Join enrols a "replica" or an "agent", and does not start it.
func (c *Cell) Join(role string) *Member {
	c.t.Helper()
	number := 1
	for c.Member(fmt.Sprint(role[:1], number)) != nil {
		number++
	}
	m := c.NewMember(fmt.Sprint(role[:1], number))
	m.Agent = role == "agent"
	c.MustRun(append([]string{"join", c.Invite(role)}, m.Flags()...)...)
	return m
}

// AddReplica joins and starts a replica, and waits for it to take its place.
func (c *Cell) AddReplica() *Member { c.t.Helper(); return c.add("replica") }

// AddAgent joins and starts an agent, and waits until the master has seen it.
func (c *Cell) AddAgent() *Member { c.t.Helper(); return c.add("agent") }

func (c *Cell) add(role string) *Member {
	c.t.Helper()
	m := c.Join(role)
	m.Start()
	c.WaitReady()
	return m
}

// Member returns the newest member of that name, or nil.
func (c *Cell) Member(name string) *Member {
	for _, m := range slices.Backward(c.Members) {
		if m.Name == name {
			return m
		}
	}
	return nil
}

// Running lists the members that are neither stopped nor paused.
func (c *Cell) Running() []*Member {
	return slices.DeleteFunc(slices.Clone(c.Members), func(m *Member) bool { return !m.Running() || m.paused })
}

// Addresses returns those of the running replicas, as Options.Cell takes them.
func (c *Cell) Addresses() string {
	var addresses []string
	for _, m := range c.Running() {
		if !m.Agent {
			addresses = append(addresses, m.Address)
		}
	}
	return strings.Join(addresses, ",")
}

// Status waits for a quorum, and returns its master's view.
func (c *Cell) Status() *client.CellStatus {
	c.t.Helper()
	return c.WaitStatus("a quorum", func(*client.CellStatus) bool { return true })
}

// WaitStatus waits until the cell has a quorum and its master's view is as wanted.
func (c *Cell) WaitStatus(what string, wanted func(*client.CellStatus) bool) (status *client.CellStatus) {
	c.t.Helper()
	Eventually(c.t, what, func() bool {
		for _, m := range c.Running() {
			if status, _ = m.status(); status.GetQuorum() && slices.Contains(c.Running(), c.Member(status.Master)) {
				return wanted(status)
			}
		}
		return false
	})
	return status
}

// WaitReady waits until the master sees every running member, and has given out all the votes it can.
func (c *Cell) WaitReady() {
	c.t.Helper()
	c.WaitStatus("every running member to take its place", func(status *client.CellStatus) bool {
		voters, standbys, alive := 0, 0, 0
		for _, m := range status.Members {
			if m.Role == "voter" {
				voters++
			}
			if m.Alive && slices.Contains(c.Running(), c.Member(m.Name)) {
				alive++
				if m.Role == "standby" {
					standbys++
				}
			}
		}
		return alive == len(c.Running()) && (standbys == 0 || voters >= 5)
	})
}

// Master waits for a master that has a quorum.
func (c *Cell) Master() *Member {
	c.t.Helper()
	return c.Member(c.Status().Master)
}

// Followers waits for a master, and returns the other running replicas.
func (c *Cell) Followers() []*Member {
	c.t.Helper()
	master := c.Master()
	return slices.DeleteFunc(c.Running(), func(m *Member) bool { return m == master || m.Agent })
}

// Connect opens a session over the network, an administrator's unless the options name credentials.
func (c *Cell) Connect(options client.Options) *client.Session {
	c.t.Helper()
	if options.Credentials == "" {
		options.Credentials = c.Credentials
	}
	if options.Cell == "" {
		options.Cell = c.Addresses()
	}
	return Connect(c.t, options)
}

// Connect opens a session that ignores the environment and is closed with the test.
func Connect(t testing.TB, options client.Options) *client.Session {
	t.Helper()
	options.Getenv = NoEnv
	if options.Timeout == 0 {
		options.Timeout = Patience
	}
	s, err := client.Connect(Context(t), options)
	must(t, err)
	t.Cleanup(func() { go s.Close() }) // the cell may be gone, and closing would then wait for it
	return s
}

// NoEnv is an empty environment, for client.Options.
func NoEnv(string) string { return "" }

// Context ends after Patience, or with the test.
func Context(t testing.TB) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), Patience)
	t.Cleanup(cancel)
	return ctx
}

// Eventually waits for a condition, and fails the test after Patience.
func Eventually(t testing.TB, what string, condition func() bool) {
	t.Helper()
	deadline := time.Now().Add(Patience)
	for pause := time.Millisecond; !condition(); pause = min(2*pause, 50*time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
		time.Sleep(pause)
	}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
