package crowds

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"chubby/client"
	"chubby/tests/cell"
)

// gauges has the address of each member's metrics.
type gauges map[*cell.Member]string

func startWithGauges(t *testing.T) (*cell.Cell, gauges) {
	c, g := start(t, cell.Options{NoRace: true}), gauges{}
	for _, m := range c.Members {
		g[m] = cell.FreeAddress()
		m.Restart("--metrics", g[m])
		c.WaitReady()
	}
	return c, g
}

func (g gauges) clients(m *cell.Member) int { return int(cell.Metric(g[m], "chubby_relay_clients")) }
func (g gauges) spares(m *cell.Member) int  { return int(cell.Metric(g[m], "chubby_spare_connections")) }

func TestClientsLeaveTheMasterAndAReplicaThatStops(t *testing.T) {
	const crowd = 700
	c, g := startWithGauges(t)
	options := long
	options.Cell = c.Master().Address
	var holds []*client.Hold
	for i := range crowd {
		holds = append(holds, cell.Lock(t, c.Connect(options), fmt.Sprint("/l/", i), exclusive))
	}
	var followers []*cell.Member
	cell.Eventually(t, "the master to have sent its clients away", func() bool {
		followers = c.Followers()
		return g.clients(followers[0])+g.clients(followers[1]) >= crowd*9/10
	})
	followers[0].Stop()
	cell.Eventually(t, "the last follower to have them all", func() bool { return g.clients(c.Followers()[0]) >= crowd*9/10 })
	followers[0].Start("--metrics", g[followers[0]])
	cell.Eventually(t, "the restarted replica to get some back", func() bool { return g.clients(followers[0]) > 0 })
	for _, hold := range holds {
		cell.Expect(t, hold.Valid(), "the lock %s was lost", hold.Path())
	}
}

// socketsOf returns the kernel's names for the sockets that a member has open.
func socketsOf(m *cell.Member) map[string]bool {
	sockets := map[string]bool{}
	descriptors, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", m.Process().PID()))
	for _, descriptor := range descriptors {
		if name, _ := os.Readlink(descriptor); strings.HasPrefix(name, "socket:") {
			sockets[name] = true
		}
	}
	return sockets
}

func TestTheClientsOfACrowdedReplicaGoOnOverTheirSpareConnections(t *testing.T) {
	const crowd, enough = 1100, 200 // so that each of two replicas has over 512
	c, g := startWithGauges(t)
	followers := c.Followers()
	var sessions []*client.Session
	for i := range crowd {
		sessions = append(sessions, c.Connect(client.Options{Cell: followers[i%2].Address, Lease: 16 * time.Second}))
	}
	// On a loaded machine the master may have changed meanwhile, and the clients with it.
	var crowded, other *cell.Member
	cell.Eventually(t, "spare connections", func() bool {
		followers = c.Followers()
		if crowded, other = followers[0], followers[1]; g.spares(crowded) > g.spares(other) {
			crowded, other = other, crowded
		}
		return g.spares(other) >= enough
	})
	before, ownClients := socketsOf(other), g.clients(other)
	crowded.Kill()
	cell.Eventually(t, "no connection to be spare", func() bool { return g.spares(other) < enough/10 })
	kept := 0
	for name := range socketsOf(other) {
		if before[name] {
			kept++
		}
	}
	cell.Expect(t, kept >= ownClients+enough/2, "a replica with %d clients of its own has kept only %d connections", ownClients, kept)
	cell.Write(t, sessions[0], "/f", "after")
	for _, s := range sessions {
		cell.Reads(t, s, "/f", "after")
	}
}
