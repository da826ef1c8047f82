//go:build linux

package main

import (
	"time"

	"chubby/client"
)

// programFeatures are the rows of the wide table whose calls are made through a client.Client. The command has
// none of these operations.
var programFeatures = []feature{
	{"Client: first call and close", "client-open", 0},
	{"Client: read 100 bytes, cached", "client-read", valueBytes},
	{"Client: request a lock, wait and unlock", "client-request", 0},
	{"Client: cancel a request and list the queue", "client-cancel", 0},
	{"Client: lock with linger and ask what remains", "client-linger", 0},
	{"Client: one term of a campaign", "client-campaign", 0},
	{"Client: register and close", "client-register", valueBytes},
	{"Client: set a registration", "client-set", valueBytes},
	{"Client: create a sequential file and close it", "client-sequential", valueBytes},
	{"Client: write and its follower's value", "client-follow", valueBytes},
	{"Client: note and its lock follower's value", "client-follow-lock", 0},
	{"Client: read a tree of 10 files", "client-tree", 10},
	{"Client: read a tree of 10,000 files", "client-tree", 10_000},
	{"Client: check a tree of 10,000 files", "client-check-tree", 10_000},
	{"Client: write and its follower's tree of 10 files", "client-follow-tree", 10},
	{"Client: write and its follower's tree of 10,000 files", "client-follow-tree", 10_000},
}

func (j job) newClient() *client.Client {
	return client.New(client.Options{Cell: j.address, Timeout: patience})
}

func (j job) throughGoClient() []time.Duration {
	c := j.newClient()
	defer c.Close()
	return j.repeat(j.clientCall(c))
}

// clientCall opens what the job needs, and returns one call.
func (j job) clientCall(c *client.Client) func() {
	data := j.data()
	switch j.op {
	case "client-open":
		return func() {
			brief := j.newClient()
			get(brief.Holders(ctx, j.path))
			must(brief.Close())
		}
	case "client-read":
		return func() {
			got, _, err := c.Read(ctx, j.path)
			if must(err); len(got) != j.size {
				fail("read %d bytes of %d", len(got), j.size)
			}
		}
	case "client-request":
		return func() { must(get(get(c.RequestLock(ctx, j.path, client.LockOptions{})).Wait(ctx)).Release(ctx)) }
	case "client-cancel":
		get(c.Lock(ctx, j.path, client.LockOptions{}))
		return func() {
			get(c.RequestLock(ctx, j.path, client.LockOptions{})).Cancel()
			check(len(get(c.Waiters(ctx, j.path))) == 0, "a cancelled request is in the queue")
		}
	case "client-linger":
		return func() {
			hold := get(c.Lock(ctx, j.path, client.LockOptions{Linger: true}))
			check(hold.Remaining() > 0, "a new hold has no time left")
			must(hold.Release(ctx))
		}
	case "client-campaign":
		campaign := c.Campaign(j.path, client.LockOptions{})
		return func() { get(campaign.Next(ctx)) }
	case "client-register":
		return func() { must(get(c.Register(ctx, j.child(0), data)).Close(ctx)) }
	case "client-set":
		registration := get(c.Register(ctx, j.child(0), nil))
		return func() { must(registration.Set(ctx, data)) }
	case "client-sequential":
		options := client.CreateOptions{Ephemeral: true, Sequential: true}
		return func() { must(get(c.Create(ctx, j.child(0), data, options)).Close(ctx)) }
	case "client-tree":
		return func() { check(get(c.ReadTree(ctx, j.path)).Len() == j.size+1, "a tree is incomplete") }
	case "client-check-tree":
		var t client.Txn
		t.CheckTree(j.path, get(c.ReadTree(ctx, j.path)).Revision)
		return func() { get(c.Commit(ctx, &t)) }
	}
	return j.followerCall(c)
}

func (j job) followerCall(c *client.Client) func() {
	data := value(0)
	switch j.op {
	case "client-follow":
		f := get(c.Follow(ctx, j.path))
		return func() {
			stat := get(c.Write(ctx, j.path, data, client.WriteOptions{}))
			check(get(f.Next(ctx)).Stat.Generation == stat.Generation, "a follower is behind")
		}
	case "client-follow-lock":
		hold, note := get(c.Lock(ctx, j.path, client.LockOptions{})), []byte{0}
		f := get(c.FollowLock(ctx, j.path))
		return func() {
			note[0]++
			must(hold.SetNote(ctx, note))
			check(get(f.Next(ctx)).Holders[0].Note[0] == note[0], "a follower is behind")
		}
	}
	f := get(c.FollowTree(ctx, j.path))
	return func() {
		get(c.Write(ctx, j.child(0), data, client.WriteOptions{}))
		check(len(get(f.Next(ctx)).Changed) == 1, "a follower has other changes")
	}
}
