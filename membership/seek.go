package membership

import (
	"context"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"chubby/internal/pki"
	"chubby/internal/resolve"
	"chubby/internal/wait"
)

const (
	firstSeekPause = 100 * time.Millisecond
	maxSeekPause   = 3 * time.Second
	seekTimeout    = 5 * time.Second
	agentsPerRound = 3 // of the missing; each one found tells of the rest
)

// seek keeps looking for missing members, since memberlist never tries the dead again.
func (g *Gossip) seek(ctx context.Context) {
	var busy, reached sync.Map // sets of attempts under way, and of addresses that have answered
	attempt := func(key string, try func()) {
		if _, running := busy.LoadOrStore(key, true); !running {
			g.running.Go(func() {
				defer busy.Delete(key)
				try()
			})
		}
	}
	for pause := firstSeekPause; ctx.Err() == nil; pause = min(2*pause, maxSeekPause) {
		g.book.dropLongAbsentAgents(time.Now())
		entries := g.book.snapshot(func(e *entry) bool {
			return e.Role != pki.RoleAgent || !e.Alive || e.gossiped != e.Address || e.candidate != ""
		})
		addresses, needSeeds := missing(entries)
		for _, seed := range g.config.Seeds {
			if _, done := reached.Load(seed); needSeeds || !done {
				attempt(seed, func() {
					if g.join(ctx, seed) {
						reached.Store(seed, true)
					}
				})
			}
		}
		for _, address := range addresses {
			attempt(address, func() { g.join(ctx, address) })
		}
		for _, e := range entries {
			if e.Alive && e.gossiped != e.Address {
				attempt(e.ID, func() { g.followBack(ctx, e) })
			}
			if e.candidate != "" {
				attempt(e.ID+"/"+e.candidate, func() {
					if g.mayHaveMoved(ctx, e) {
						g.tryCandidate(ctx, e.ID, e.candidate)
					}
				})
			}
		}
		wait.SleepOrWake(ctx, g.pauseFor(pause, entries), g.book.work)
	}
}

// pauseFor is longer in a large cell, unless a replica is missing. There is always some agent down in such a cell,
// and every other member looks for it.
func (g *Gossip) pauseFor(pause time.Duration, entries []entry) time.Duration {
	if slices.ContainsFunc(entries, func(e entry) bool { return e.Role != pki.RoleAgent && (!e.Alive || e.candidate != "") }) {
		return pause
	}
	return g.Stretch(pause)
}

// missing returns where to look for every missing replica and a few missing
// agents. Seeds are needed as well unless there are replicas and all are there.
func missing(entries []entry) (addresses []string, needSeeds bool) {
	rand.Shuffle(len(entries), func(i, j int) { entries[i], entries[j] = entries[j], entries[i] })
	var agents, replicas, replicasAlive int
	for _, e := range entries {
		switch {
		case e.Role != pki.RoleAgent && e.Alive:
			replicasAlive++
		case e.Role != pki.RoleAgent:
			replicas++
			addresses = append(addresses, e.Address)
		case !e.Alive && agents < agentsPerRound:
			agents++
			addresses = append(addresses, e.Address)
		}
	}
	return addresses, replicas > 0 || replicasAlive == 0
}

// join swaps member lists with whichever members are at an address. memberlist also reports success when it has
// reached only this member itself, so only the book says who was found.
func (g *Gossip) join(ctx context.Context, address string) bool {
	if address == g.config.Self.Address {
		return true
	}
	resolved, err := resolve.Address(ctx, address) // memberlist's own look-ups cannot be cancelled
	if err != nil {
		g.log.Debug("cannot resolve a member's address", "address", address, "error", err)
	}
	var targets []string
	for _, target := range resolved {
		targets = append(targets, target.String())
	}
	joined, _ := g.list.Join(targets) // it logs its failures
	return joined > 0
}

func (g *Gossip) tryCandidate(ctx context.Context, id, address string) {
	dial, cancel := context.WithTimeout(ctx, seekTimeout)
	defer cancel()
	conn, err := g.config.Network.Dial(dial, address, pki.ServiceGossip, id)
	g.book.tried(id, address, err == nil)
	if err == nil {
		conn.Close()
		g.join(ctx, address)
	}
}
