package operations

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"chubby/client"
	"chubby/internal/wire"
	"chubby/tests/cell"
)

const openFileLimit = 512

// startWithFewDescriptors returns a cell whose members have a small limit on open files, and snapshot often.
func startWithFewDescriptors(t *testing.T, replicas int, metrics string) *cell.Cell {
	t.Parallel()
	c := cell.Start(t, cell.Options{Replicas: replicas, Flags: []string{"--snapshot-after", "1MiB"}})
	script := filepath.Join(c.TempDir(), "limited")
	text := fmt.Sprintf("ulimit -n %d && exec \"$LIMITED\" \"$@\"\n", openFileLimit)
	cell.OK(t, os.WriteFile(script, []byte("#!/bin/sh\n"+text), 0o700))
	for _, m := range c.Members {
		m.Tool = m.With("LIMITED="+m.Binary, "CHUBBY_METRICS="+map[string]string{"r1": metrics}[m.Name])
		m.Binary = script
		m.Restart()
	}
	c.WaitReady()
	return c
}

// leakSessions opens sessions until one is answered otherwise, and returns that answer.
func leakSessions(t *testing.T, credentials, address string) (leaked []*cell.Raw, answer *wire.ServerMessage) {
	for len(leaked) < openFileLimit {
		raw := cell.DialRaw(t, address, credentials)
		if answer = raw.Hello(cell.NewHello()); answer.GetWelcome() == nil && answer != nil {
			break
		}
		leaked = append(leaked, raw)
	}
	return leaked, answer
}

// leakConnections opens more than a member could accept, and says nothing on them.
func leakConnections(t *testing.T, network, address string) {
	for range openFileLimit {
		conn, err := net.Dial(network, address)
		cell.OK(t, err)
		t.Cleanup(func() { conn.Close() })
	}
}

// staysHealthy checks all that a member needs descriptors of its own for.
func staysHealthy(t *testing.T, c *cell.Cell, m *cell.Member, s *client.Session) {
	for _, tool := range []*cell.Tool{c.With("CHUBBY_CELL=" + m.Address), m.Tool} {
		cell.Eventually(t, "a healthy status", func() bool { return tool.Run("status").Code == 0 })
	}
	snapshots := func() []string {
		found, _ := filepath.Glob(filepath.Join(m.Dir, "member/raft/snapshots/*.snap"))
		return found
	}
	before := snapshots()
	cell.Eventually(t, "a new snapshot", func() bool {
		cell.Write(t, s, "/big", strings.Repeat("x", 256<<10))
		return !slices.Equal(snapshots(), before)
	})
	others := slices.DeleteFunc(slices.Clone(c.Members), func(other *cell.Member) bool { return other == m })
	others[0].Restart()
	others[1].Kill() // so the quorum needs a new connection to or from this member
	cell.Write(t, s, "/f", "served")
	cell.Expect(t, !strings.Contains(m.Log(), "too many open files"), "the member ran out of descriptors")
}

func TestLeakedSessionsLeaveTheMemberItsDescriptors(t *testing.T) {
	t.Parallel()
	for name, way := range map[string]func(*cell.Member) string{
		"port":   func(m *cell.Member) string { return m.Address },
		"socket": func(m *cell.Member) string { return m.Socket },
	} {
		t.Run(name, func(t *testing.T) {
			c := startWithFewDescriptors(t, 3, "")
			m := c.Master()
			web := c.Issue("web", false)
			user := c.With("CHUBBY_CELL="+m.Address, "CHUBBY_CREDENTIALS="+web)
			s := m.Connect(long)
			hold := cell.Lock(t, s, "/l", exclusive)
			leaked, answer := leakSessions(t, c.Credentials, way(m))
			refusal := answer.GetRefusal()
			cell.Expect(t, refusal.GetCode() == wire.Code_LIMIT_EXCEEDED && strings.Contains(refusal.Message, "512 open files"),
				"after %d sessions the answer is %v", len(leaked), answer)
			leakSessions(t, c.Credentials, m.Address) // which takes what is too little for a local client
			user.MustRun("ls", "/")                   // another principal still gets in, until it leaks too
			leakSessions(t, web, m.Address)
			turnedAway := user.Run("cat", "/f")
			cell.Expect(t, strings.Contains(turnedAway.Stderr, `open files allows, and "web" has`), "the command says %q", turnedAway.Stderr)

			staysHealthy(t, c, m, s)
			cell.Stands(t, s, hold)
			for _, raw := range leaked {
				raw.Close()
			}
			cell.Eventually(t, "room for new clients", func() bool { return user.Run("cat", "/f").Code == 0 })
		})
	}
}

func TestSilentConnectionsLeaveTheMemberItsDescriptors(t *testing.T) {
	metrics := cell.FreeAddress()
	c := startWithFewDescriptors(t, 3, metrics)
	m := c.Members[0]
	s := m.Connect(long)
	leakConnections(t, "tcp", m.Address)
	leakConnections(t, "tcp", metrics)
	leakConnections(t, "unix", strings.TrimPrefix(m.Socket, "unix:"))
	staysHealthy(t, c, m, s)
}

func TestFullFollowerSendsClientsOnToTheMaster(t *testing.T) {
	c := startWithFewDescriptors(t, 3, "")
	follower := c.Followers()[0]
	_, answer := leakSessions(t, c.Credentials, follower.Socket)
	cell.Expect(t, answer.GetRefusal() != nil, "the follower is not full: %v", answer)
	for range 2 { // which take what is too little for a local client
		cell.DialRaw(t, follower.Address, c.Credentials)
	}
	cell.Write(t, c.Connect(client.Options{Cell: follower.Address}), "/f", "served")
}

// The program that leaks is an administrator's too.
func TestAdministratorCanLookIntoAFullLoneReplica(t *testing.T) {
	c := startWithFewDescriptors(t, 1, "")
	m := c.Members[0]
	leaked, _ := leakSessions(t, c.Credentials, m.Socket)
	_, answer := leakSessions(t, c.Credentials, m.Address)
	cell.Expect(t, strings.Contains(answer.GetRefusal().GetMessage(), "chubby sessions"), "the answer is %v", answer)
	for range 10 { // more than there are places, so each must be given back
		for _, tool := range []*cell.Tool{m.Tool, c.With("CHUBBY_CELL=" + m.Address)} {
			cell.Expect(t, strings.Count(tool.MustRun("sessions"), "\n") > len(leaked), "the leaked sessions are not listed")
			tool.MustRun("verify")
		}
	}
}
