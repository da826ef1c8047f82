//go:build linux

package main

import (
	"bufio"
	"fmt"
	"log"
	"os"
	"time"

	"chubby/daemon"
	"chubby/daemon/datadir"
)

// addAgents returns once they all relay. Hundreds of processes would fill a small machine just by waking for
// their gossip, so with oneProcess a child of this program runs them all.
func (c *cluster) addAgents(n int, oneProcess bool) {
	var host *process
	if oneProcess {
		host = startChild("agents")
	}
	began := time.Now()
	for i := range n {
		s := c.prepareMember(fmt.Sprint("a", i+1), "join", c.invite("agent"))
		if oneProcess {
			s.process = host
			get(fmt.Fprintln(host.input, s.dir))
			host.expect("serving")
		} else {
			c.launch(s)
		}
		if c.agents = append(c.agents, s); len(c.agents)%50 == 0 {
			log.Printf("%s: %d agents have joined in %.1f s", c.name, len(c.agents), time.Since(began).Seconds())
		}
	}
	for _, s := range c.agents {
		eventually("an agent", func() bool { return status(s).GetQuorum() })
	}
}

// serveAgents runs the member in each folder that its input names.
func serveAgents(input *bufio.Scanner) {
	for fmt.Println("ready"); input.Scan(); {
		dir := input.Text()
		settings := get(datadir.LoadSettings(dir))
		settings.LogTo = get(os.Create(dir + ".log"))
		go func() { must(daemon.Run(ctx, dir, settings, func() { fmt.Println("serving") })) }()
	}
}
