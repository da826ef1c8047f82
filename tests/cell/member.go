package cell

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"chubby/client"
	"chubby/internal/local"
)

// Member is one daemon, running or not.
type Member struct {
	*Tool // runs the command through this member's socket

	Name    string
	Agent   bool
	Dir     string // the data folder
	Listen  string
	Address string // as advertised: the proxy's, if there is one
	Socket  string // as --cell takes it
	Proxy   *Proxy // nil unless the cell is proxied

	cell    *Cell
	process atomic.Pointer[Process]
	paused  bool
}

// NewMember sets aside a folder and addresses. Prepare the folder with init, join or restore and Flags.
func (c *Cell) NewMember(name string) *Member {
	m := &Member{Name: name, Dir: filepath.Join(c.TempDir(), "data"), Listen: FreeAddress(), cell: c}
	m.Address, m.Socket = m.Listen, local.DataAddress(m.Dir)
	m.Tool = c.With("CHUBBY_CREDENTIALS=", "CHUBBY_CELL="+m.Socket)
	if c.options.Proxied {
		m.Proxy = newProxy(c.t)
		m.Proxy.diallerOf = c.diallerOf
		m.Address = FreeAddress()
		m.Proxy.Address = m.Address
	}
	c.Members = append(c.Members, m)
	return m
}

// Flags returns what init, join and restore need to prepare this member.
func (m *Member) Flags() []string {
	flags := []string{"--data", m.Dir, "--name", m.Name, "--listen", m.Listen}
	if m.Proxy != nil {
		flags = append(flags, "--advertise", m.Address)
	}
	if !m.cell.options.DefaultTimeout {
		flags = append(flags, steady)
	}
	return append(flags, m.cell.options.Flags...)
}

// Start runs `chubby serve` with any further flags, and waits until it serves. That needs no quorum.
func (m *Member) Start(flags ...string) {
	m.t.Helper()
	p := m.Launch(flags...)
	Eventually(m.t, m.Name+" to start", func() bool {
		serving := strings.Contains(p.Stderr(), "serving") // its socket answers before that
		if !serving && !p.Running() {
			m.t.Fatalf("%s did not start: %s", m.Name, p.Stderr())
		}
		return serving
	})
}

// Launch is Start without the wait, for a daemon that may never serve.
func (m *Member) Launch(flags ...string) *Process {
	m.t.Helper()
	if m.Running() {
		m.t.Fatalf("%s is running already", m.Name)
	}
	if m.Proxy != nil {
		m.Proxy.serve(m.Address, m.Listen)
	}
	usual := m.secretFlags()
	if i := slices.Index(usual, "--seeds"); i >= 0 && slices.Contains(flags, "--seeds") { // which can be given only once
		usual = slices.Delete(usual, i, i+2)
	}
	p := m.cell.launchDaemon(m.Command(slices.Concat([]string{"serve", "--data", m.Dir}, usual, flags)...))
	m.process.Store(p)
	m.paused = false
	return p
}

// Move gives a stopped member a new address, which counts from its next Start with the returned flags.
func (m *Member) Move() (flags []string) {
	m.Listen = FreeAddress()
	m.Address = m.Listen
	if m.Proxy != nil {
		m.Address = FreeAddress()
		m.Proxy.Address = m.Address
	}
	return []string{"--listen", m.Listen, "--advertise", m.Address}
}

// Process returns the member's latest run, or nil.
func (m *Member) Process() *Process { return m.process.Load() }

// Running reports whether the daemon's process exists, paused or not.
func (m *Member) Running() bool { return m.Process() != nil && m.Process().Running() }

// Kill ends the daemon as kill -9 does, and waits until it is gone.
func (m *Member) Kill() {
	m.Proxy.stopListening()
	m.Process().Kill()
}

// Stop asks the daemon to stop, and fails the test unless it exits with 0.
func (m *Member) Stop() {
	m.t.Helper()
	m.Process().Signal(syscall.SIGTERM)
	if result := m.Process().Wait(); result.Code != 0 {
		m.t.Fatalf("%s stopped with status %d", m.Name, result.Code)
	}
	m.Proxy.stopListening()
}

// Restart stops the daemon cleanly if it is running, and starts it.
func (m *Member) Restart(flags ...string) {
	m.t.Helper()
	if m.Running() {
		m.Stop()
	}
	m.Start(flags...)
}

// Pause freezes the daemon. Its connections stay open.
func (m *Member) Pause() {
	m.t.Helper()
	m.Process().Pause()
	m.paused = true
}

// Resume undoes Pause.
func (m *Member) Resume() {
	m.Process().Resume()
	m.paused = false
}

// Log returns what the daemon's latest run has logged.
func (m *Member) Log() string { return m.Process().Stderr() }

// Connect opens a session through the member's local socket.
func (m *Member) Connect(options client.Options) *client.Session {
	m.t.Helper()
	options.Cell = m.Socket
	return Connect(m.t, options)
}

// Status returns the member's answer, with or without a quorum.
func (m *Member) Status() *client.CellStatus {
	m.t.Helper()
	status, err := client.Status(Context(m.t), client.Options{Cell: m.Socket, Getenv: NoEnv})
	must(m.t, err)
	return status
}

func (m *Member) status() (*client.CellStatus, error) {
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
	defer cancel()
	return client.Status(ctx, client.Options{Cell: m.Socket, Getenv: NoEnv})
}

var portsUsed atomic.Uint32

// FreeAddress returns a loopback address that nothing else uses, even while nothing listens on it:
// the IP address derives from this process's ID, and the port is below those that the system hands out.
func FreeAddress() string {
	const firstPort, ports = 10000, 20000
	pid := os.Getpid()
	return fmt.Sprintf("127.%d.%d.%d:%d", 1+pid>>16&127, pid>>8&255, pid&255, firstPort+(portOffset+int(portsUsed.Add(1)))%ports)
}

// portOffset keeps clear of what an earlier process with the same ID may have left open.
var portOffset = int(time.Now().Unix())
