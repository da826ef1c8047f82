package sim

import (
	"context"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"chubby/client"
	"chubby/daemon/consensus"
	"chubby/internal/state"
	"chubby/internal/testkit/memnet"
	"chubby/internal/testkit/memstore"
	"chubby/internal/wire"
	"chubby/tests/faults/history"
	"chubby/tests/faults/workload"
)

const (
	patience = 30 * time.Second
	spares   = 2
)

// cell is the world of one schedule.
type cell struct {
	t       *testing.T
	random  *rand.Rand // for the test's goroutine alone
	network *memnet.Network
	referee referee
	began   time.Time
	last    atomic.Int64 // the latest reading of the true clock

	members                           []*member // the founders, and then the spares
	joined                            int       // how many of them have been started; for the test's goroutine alone
	users                             []*user
	memberNames, userNames, addresses []string
	failoverTimeout                   time.Duration
	snapshotEntries                   uint64
	// Whether a master serves clients directly, and whether the busy ones are sent to it. Without that, they all
	// stay with relays, as the clients of a crowd do.
	direct, moves bool
	// Whether all clients are sent to the master, as before cell version 2. A master that has been replaced then has some to mislead.
	gathered bool

	founded   atomic.Bool
	installed atomic.Int64 // snapshots, since the founding
	trap      atomic.Pointer[trap]
	changing  atomic.Int64 // goroutines that are changing the members
	committed committedVoters
	restored  *member // the last whose disk was put back
}

// user is a host with a client and a clock of its own.
type user struct {
	workload.Client
	options client.Options
	clock   hostClock
}

// hostClock is what a host counts its leases on.
type hostClock struct {
	rate float64
	leap atomic.Int64 // what it has gained on the host's timers
}

func (c *cell) read(clock *hostClock) time.Duration {
	return time.Hour + time.Duration(float64(time.Since(c.began))*clock.rate) + time.Duration(clock.leap.Load())
}

func (c *cell) anyRate() float64 { return workload.Pick(c.random, 0.95, 0.95, 1, 1.05) }

func newCell(t *testing.T, random *rand.Rand) *cell {
	c := &cell{
		t: t, random: random, began: time.Now(), referee: referee{entries: map[[2]uint64]string{}},
		network:         memnet.New(memnet.Options{Latency: workload.Pick(random, 100*time.Microsecond, time.Millisecond, 5*time.Millisecond)}),
		failoverTimeout: workload.Pick(random, 250*time.Millisecond, 400*time.Millisecond),
		snapshotEntries: workload.Pick[uint64](random, 8, 32, 1000),
		direct:          random.IntN(2) == 0, moves: random.IntN(3) == 0, gathered: random.IntN(3) == 0,
	}
	c.joined = workload.Pick(random, 3, 3, 5)
	for i := range c.joined + spares {
		name := fmt.Sprint("m", i)
		d := memstore.NewDisk(workload.Pick(random, 0, time.Millisecond, 4*time.Millisecond))
		c.members, c.memberNames, c.addresses = append(c.members, &member{name: name, host: name, disk: d, clock: hostClock{rate: c.anyRate()}}), append(c.memberNames, name), append(c.addresses, name+":1")
	}
	for i := range 3 {
		u := c.newUser(fmt.Sprint("c", i))
		c.users, c.userNames = append(c.users, u), append(c.userNames, u.Name)
	}
	c.found()
	return c
}

// now is the true clock. No two readings are equal, so they show the order within an instant.
func (c *cell) now() time.Duration {
	for {
		last := c.last.Load()
		if now := max(last+1, int64(time.Since(c.began))); c.last.CompareAndSwap(last, now) {
			return time.Duration(now)
		}
	}
}

func (c *cell) newUser(name string) *user {
	u := &user{clock: hostClock{rate: c.anyRate()}}
	u.options = client.Options{
		Cell: strings.Join(c.addresses, ","), Getenv: func(string) string { return "" }, Timeout: 2 * time.Second,
		Dial: func(ctx context.Context, address string) (net.Conn, error) {
			return c.network.Dial(ctx, memnet.Route{From: name, To: strings.TrimSuffix(address, ":1")}, "client")
		},
		Clock: func() time.Duration { return c.read(&u.clock) },
	}
	u.Client = workload.Client{
		Name: name, Caller: workload.InProcess(u.options, c.now), Threads: 2, Admin: true, Trees: true,
		Grace: workload.Pick(c.random, 0, 0, 0, 0, 50*time.Millisecond),
		Lease: workload.Pick(c.random, time.Second, time.Second, 2*time.Second, 4*time.Second), Cached: c.random.IntN(4) > 0,
	}
	return u
}

// newMortal returns a client that dies by losing its network. No fault touches its host, or its heir's.
func (c *cell) newMortal() *workload.Mortal {
	mortal := c.newUser("mortal")
	return &workload.Mortal{Caller: mortal, Heir: c.newUser("heir"), Kill: func() (cleanUp func()) {
		heal := c.network.Separate([]string{mortal.Name}, c.memberNames)
		c.network.Reset(mortal.Name)
		return func() {
			mortal.Call(history.Request{Verb: history.Close})
			heal()
		}
	}}
}

func (c *cell) found() {
	first := c.members[0]
	if err := consensus.Bootstrap(c.open(first), first.name, state.Found(&wire.Member{Id: first.name, Name: first.name}).Snapshot()); err != nil {
		c.t.Fatal(err)
	}
	for _, m := range c.present() {
		c.start(m)
	}
	c.enlistAll()
	c.founded.Store(true)
}

// present returns the members but for the spares that have never run.
func (c *cell) present() []*member { return c.members[:c.joined] }

// enlistAll makes every member a voter. If it cannot, the others' progress shows why.
func (c *cell) enlistAll() {
	for _, m := range c.present() {
		c.eventually(func() bool { return c.enlist(m.name) })
	}
}

func (c *cell) enlist(name string) bool {
	return c.reconfigure(name, (*consensus.Node).AddStandby) && c.reconfigure(name, (*consensus.Node).Promote)
}

// meanwhile changes the members on a goroutine of its own.
func (c *cell) meanwhile(change func()) {
	c.changing.Add(1)
	go func() {
		defer c.changing.Add(-1)
		change()
	}()
}

func (c *cell) reconfigure(name string, change func(*consensus.Node, context.Context, string) error) bool {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	p := c.master()
	return p != nil && change(p.node, ctx, name) == nil
}

func (c *cell) eventually(condition func() bool) (met bool) {
	for deadline := c.now() + patience; c.now() < deadline; time.Sleep(50 * time.Millisecond) {
		if condition() {
			return true
		}
	}
	return false
}

// master returns the process that leads the latest term, or nil.
func (c *cell) master() (master *process) {
	var latest uint64
	for _, m := range c.members {
		if p := m.running.Load(); p != nil {
			if t := p.term.Load(); t != nil && t.Number() > latest {
				select {
				case <-t.Done():
				default:
					master, latest = p, t.Number()
				}
			}
		}
	}
	return master
}

// replicas waits for the members to have applied the same entries, and returns their states.
func (c *cell) replicas() (replicas []history.Replica) {
	c.eventually(func() bool {
		replicas = nil
		level := true
		for _, m := range c.members {
			if p := m.running.Load(); p != nil {
				replicas = append(replicas, workload.Digest(m.name, p.Snapshot()))
				level = level && replicas[len(replicas)-1].Index == replicas[0].Index
			}
		}
		return level
	})
	return replicas
}

// end stops every member, and lets the last timers run out.
func (c *cell) end() {
	for _, m := range c.members {
		c.stop(m, false)
	}
	time.Sleep(patience)
}

func (c *cell) logger(name string) *slog.Logger {
	if !*logs {
		return nil
	}
	return slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelDebug})).With("at", name)
}
