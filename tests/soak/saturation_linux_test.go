//go:build soak

package soak

import (
	"flag"
	"fmt"
	"os/exec"
	"runtime"
	"sync/atomic"
	"testing"
	"time"

	"chubby/client"
	"chubby/tests/cell"
)

var saturateFor = flag.Duration("saturate", 5*time.Minute, "how long to keep every core busy")

func TestNoLiveSessionExpiresOnASaturatedMachine(t *testing.T) {
	const sessionsPerRoute, loopsPerCore = 50, 4
	c := cell.Start(t, cell.Options{Agents: 1, DefaultTimeout: true})
	var jeopardies atomic.Int64
	options := client.Options{OnState: func(state client.State) {
		if state == client.Jeopardy {
			jeopardies.Add(1)
		}
	}}
	routes := []func(client.Options) *client.Session{c.Connect}
	for _, m := range c.Members {
		routes = append(routes, m.Connect)
	}
	holds := map[*client.Session]*client.Hold{}
	for _, connect := range routes {
		for range sessionsPerRoute {
			s := connect(options)
			holds[s] = cell.Lock(t, s, fmt.Sprint("/locks/", s.ID()), client.LockOptions{})
		}
	}
	term := c.Status().Term
	for range loopsPerCore * runtime.NumCPU() {
		defer cell.Launch(t, exec.Command("sh", "-c", "while :; do :; done")).Kill()
	}
	time.Sleep(*saturateFor)
	for s, hold := range holds {
		cell.Stands(t, s, hold)
	}
	t.Logf("%d sessions for %v: %d times in jeopardy, %d elections", len(holds), *saturateFor, jeopardies.Load(), c.Status().Term-term)
}
