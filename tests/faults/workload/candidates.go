package workload

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"time"

	"chubby/client"
)

// candidate is a program on a client.Client, which has no code for connecting again. It registers, follows a lock
// and campaigns for it, and sometimes has its own session expired. Its paths are outside the round's tree, and its
// calls span sessions, so it keeps out of the Ops and has its own checks.
type candidate struct {
	*Round
	*client.Client
	name   string
	random *rand.Rand
	terms  *terms

	listing *client.Registration
	leader  *client.LockFollower
	file    *client.Follower     // of listing
	tree    *client.TreeFollower // likewise
	seen    uint64               // the highest token that leader has shown
	last    *client.Hold
}

// terms has the highest token that any candidate has been granted.
type terms struct {
	mu     sync.Mutex
	latest uint64
}

// raise returns the highest token, counting the given one.
func (t *terms) raise(token uint64) uint64 {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.latest = max(t.latest, token)
	return t.latest
}

func (r *Round) runCandidates() {
	var all sync.WaitGroup
	shared, ledger := &terms{}, &ledger{entries: map[string]string{}}
	for i, options := range r.Candidates {
		c := &candidate{Round: r, Client: client.New(options), name: fmt.Sprint("candidate", i), terms: shared}
		c.random = rand.New(rand.NewPCG(r.Seed, 200+uint64(i)))
		clerk := &clerk{c, rand.New(rand.NewPCG(r.Seed, 300+uint64(i))), ledger}
		all.Go(func() {
			defer c.Close()
			var both sync.WaitGroup
			both.Go(clerk.work)
			c.run()
			both.Wait()
		})
	}
	all.Wait()
}

func (c *candidate) path(name string) string { return c.root() + "-candidates/" + name }

func (c *candidate) require(condition bool, format string, args ...any) {
	if !condition {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.Lapses = append(c.Lapses, fmt.Sprintf("%s at %v: ", c.name, c.Now())+fmt.Sprintf(format, args...))
	}
}

// within makes a call with a timeout. A Client may fail only in ways that pass.
func (c *candidate) within(timeout time.Duration, call func(context.Context) error) bool {
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	err := call(ctx)
	c.require(err == nil || client.IsTransient(err), "a call gave %v", err)
	return err == nil
}

func (c *candidate) run() {
	campaign := c.Campaign(c.path("lock"), client.LockOptions{Note: []byte(c.name)})
	for done := false; !done && !c.giveUp(c.name); time.Sleep(c.Pace) {
		calm := c.calm.Load()
		var hold *client.Hold
		if c.open() && c.within(Between(c.random, c.Pace, time.Second), func(ctx context.Context) (err error) {
			hold, err = campaign.Next(ctx)
			return err
		}) {
			c.serve(hold)
			done = calm && c.hasCaughtUp(hold)
		}
	}
	c.within(time.Second, func(ctx context.Context) error { campaign.Close(ctx); return nil })
}

// open makes the registration and the followers, once each.
func (c *candidate) open() bool {
	return c.within(2*time.Second, func(ctx context.Context) (err error) {
		if c.listing == nil {
			c.listing, err = c.Register(ctx, c.path(c.name), nil)
		}
		if c.leader == nil && err == nil {
			c.leader, err = c.FollowLock(ctx, c.path("lock"))
		}
		if c.file == nil && err == nil {
			c.file, err = c.Follow(ctx, c.path(c.name))
		}
		if c.tree == nil && err == nil {
			c.tree, err = c.FollowTree(ctx, c.path(c.name))
		}
		return err
	})
}

// serve is one term.
func (c *candidate) serve(hold *client.Hold) {
	c.terms.raise(hold.Token())
	for range 1 + c.random.IntN(8) {
		latest := c.terms.raise(0) // before asking the hold
		c.require(latest == hold.Token() || hold.Context().Err() != nil, "the hold %d is valid after %d was granted", hold.Token(), latest)
		c.require(c.last == nil || !c.last.Valid(), "an old hold is valid again")
		for _, holder := range c.leader.Get().Holders {
			c.require(holder.Token >= c.seen, "the follower went back from %d to %d", c.seen, holder.Token)
			c.seen = holder.Token
		}
		c.act()
		time.Sleep(c.Pace)
	}
	c.last = hold
}

func (c *candidate) act() {
	c.within(Between(c.random, c.Pace, 2*time.Second), func(ctx context.Context) error {
		switch choice := c.random.IntN(20); {
		case choice == 0 && !c.calm.Load():
			s := c.Current()
			return ignoring(s.ExpireSession(ctx, s.ID()), client.ErrSessionExpired)
		case choice == 1:
			return ignoring(c.Delete(ctx, c.path(c.name), client.DeleteOptions{}), client.ErrNotFound)
		case choice < 6:
			return c.set(ctx, c.newValue())
		}
		// If this were repeated in a new session, it would meet its own file.
		_, err := c.Write(ctx, c.path("once/"+c.newValue()), nil, client.WriteOptions{IfGeneration: new(uint64(0))})
		return err
	})
}

// set allows for a file in the way: a dead session may have made one without ever learning of it.
func (c *candidate) set(ctx context.Context, value string) error {
	return ignoring(c.listing.Set(ctx, []byte(value)), client.ErrAlreadyExists)
}

func ignoring(err, expected error) error {
	if errors.Is(err, expected) {
		return nil
	}
	return err
}

// hasCaughtUp waits, while the hold is valid, for the registration to have a new value, and the followers to show
// that and the hold.
func (c *candidate) hasCaughtUp(hold *client.Hold) bool {
	value := c.newValue()
	c.within(time.Second, func(ctx context.Context) error { return c.set(ctx, value) })
	for ; hold.Valid() && !c.overdue(); time.Sleep(c.Pace) {
		var data []byte
		c.within(time.Second, func(ctx context.Context) (err error) {
			data, _, err = c.Read(ctx, c.path(c.name))
			return ignoring(err, client.ErrNotFound)
		})
		if leader := c.leader.Get(); string(data) == value && c.followersShow(value) && len(leader.Holders) == 1 && leader.Holders[0].Token == hold.Token() {
			return true
		}
	}
	return false
}

func (c *candidate) followersShow(value string) bool {
	file := c.file.Get()
	node, _ := c.tree.Get().Get(c.path(c.name))
	s := c.Current()
	return string(file.Data) == value && node.Stat == file.Stat && file.Stat.Owner == s.ID() && file.Stat.ModifiedBy == s.Principal()
}
