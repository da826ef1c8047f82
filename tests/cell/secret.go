package cell

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// Plan returns a cell whose members share a secret. None has been started, and their folders are empty: start
// them with Launch or Start, and then call AwaitFounding.
func Plan(t testing.TB, options Options) *Cell {
	t.Helper()
	c := &Cell{Tool: newTool(t, raceEnabled && !options.NoRace), options: options}
	for i := range options.Replicas {
		c.NewMember(fmt.Sprint("r", i+1))
	}
	for i := range options.Agents {
		c.NewMember(fmt.Sprint("a", i+1)).Agent = true
	}
	c.ShareSecret()
	return c
}

// ShareSecret has every member run with a new secret from its next start, and with the replicas as its seeds.
func (c *Cell) ShareSecret() {
	c.t.Helper()
	c.Secret, c.seeds = filepath.Join(c.TempDir(), "secret"), nil
	c.MustRun("secret", "-o", c.Secret)
	c.DeriveAgentsSecret()
	for _, m := range c.Members {
		if !m.Agent {
			c.seeds = append(c.seeds, m.Address)
		}
	}
}

// DeriveAgentsSecret gives the agents the secret that goes with c.Secret.
func (c *Cell) DeriveAgentsSecret() {
	c.t.Helper()
	fresh := c.AgentsSecret() + ".new"
	c.MustRun("secret", "--for-agents", c.Secret, "-o", fresh)
	must(c.t, os.Rename(fresh, c.AgentsSecret()))
}

// AgentsSecret returns the path of the agents' secret.
func (c *Cell) AgentsSecret() string { return c.Secret + ".agents" }

// secretFlags returns what serve needs to make the member, if the cell has a secret.
func (m *Member) secretFlags() []string {
	c := m.cell
	if c.Secret == "" {
		return nil
	}
	flags := append(m.Flags(), "--seeds", strings.Join(c.seeds, ","), "--expect", fmt.Sprint(len(c.seeds)))
	if m.Agent {
		return append(flags, "--secret-file", c.AgentsSecret(), "--agent")
	}
	return append(flags, "--secret-file", c.Secret)
}

// AwaitFounding waits until every running member of a planned cell has taken its place.
func (c *Cell) AwaitFounding() {
	c.t.Helper()
	c.WaitReady()
	c.Adopt(c.Master())
}

// Wipe kills the member, and deletes its folder.
func (m *Member) Wipe() {
	m.t.Helper()
	m.Kill()
	must(m.t, os.RemoveAll(m.Dir))
}

// AwaitLog waits until the member's latest run has logged some text.
func (m *Member) AwaitLog(text string) {
	m.t.Helper()
	Eventually(m.t, fmt.Sprintf("%s to log %q", m.Name, text), func() bool { return strings.Contains(m.Log(), text) })
}
