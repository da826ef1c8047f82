package dns

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"time"

	"chubby/client"
	"chubby/internal/wait"
	"chubby/internal/wire"
)

// maxTTL is as long as common resolvers cache anything.
const maxTTL = 24 * time.Hour

// Report hears of an event that belongs in a log. It must not wait, and is called from several goroutines.
type Report func(kind, message string)

// Options say what a Gateway serves.
type Options struct {
	Root   string        // the directory
	Domain string        // that directory's name in DNS
	TTL    time.Duration // how long resolvers may cache an answer, unless it names a lock's holder
	Report Report
}

// Gateway serves one directory as one zone.
type Gateway struct {
	naming naming
	ttl    uint32
	report Report
}

// New checks the options.
func New(o Options) (*Gateway, error) {
	if o.TTL < 0 || o.TTL > maxTTL || o.TTL%time.Second != 0 {
		return nil, wire.Errorf(wire.Code_INVALID_ARGUMENT, "bad TTL %v: give whole seconds, up to a day", o.TTL)
	}
	naming, err := newNaming(o.Root, o.Domain)
	if err != nil {
		return nil, err
	}
	return &Gateway{naming, uint32(o.TTL / time.Second), o.Report}, nil
}

// Serve answers on a listener until the context ends, and then closes it. It waits for a cell that is out of reach, and
// answers SERVFAIL meanwhile. It fails if the cell then refuses to give it the tree, and outlasts every later fault.
func (g *Gateway) Serve(ctx context.Context, c *client.Client, l *Listener) error {
	defer l.Close()
	self, err := l.reachableAt()
	if err != nil {
		return err
	}
	z := newZone(g.naming, self)
	z.report = g.report
	var running sync.WaitGroup
	defer running.Wait()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	running.Go(func() { l.serve(ctx, &responder{z, g.ttl}) })
	g.report("listening", fmt.Sprintf("serving %s as %s on %s", z.root, strings.TrimSuffix(z.apex, "."), l.Address()))

	follower, err := g.followTree(ctx, c)
	if err != nil {
		return err
	}
	defer follower.Close()
	z.mu.Lock()
	z.outOfReach = func() bool { return follower.Get().Stale }
	z.mu.Unlock()
	running.Go(func() { (&lockTracker{zone: z, client: c, report: g.report}).run(ctx) })
	files := &fileTracker{zone: z, follower: follower, report: g.report}
	files.load()
	files.run(ctx)
	return c.Err()
}

func (g *Gateway) followTree(ctx context.Context, c *client.Client) (*client.TreeFollower, error) {
	for told := false; ; told = true {
		follower, err := c.FollowTree(ctx, g.naming.root)
		if !client.IsTransient(err) {
			return follower, err
		}
		if !told {
			g.report("waiting", fmt.Sprintf("waiting for the cell: %v", err))
		}
		if !wait.Sleep(ctx, retryPause) {
			return nil, err
		}
	}
}
