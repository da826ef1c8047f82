package master_test

import (
	"bytes"
	"context"
	"fmt"
	"math/rand/v2"
	"testing"
	"testing/synctest"
	"time"

	"chubby/client"
	"chubby/internal/state"
	"chubby/internal/wire"
)

var modelPaths = []string{"/", "/a", "/b", "/a/a", "/a/b", "/b/a", "/a/a/a", "/a/a/b", "/a/b/a"}

// Clients read and change a small tree at random, while their links stall and the master changes.
// Whenever all is quiet, whatever a cache would answer must be what the true master's machine would.
func TestEveryCacheHitEqualsTheMachine(t *testing.T) {
	hits := 0
	for seed := range uint64(12) {
		inCell(t, func(c *cell) {
			random := rand.New(rand.NewPCG(seed, 1))
			c.lease = 2 * time.Second
			names, users, tell := []string{"admin", "u1", "u2", "u3"}, make([]*user, 4), func() {}
			for range 200 {
				i := random.IntN(len(users))
				if users[i] == nil || users[i].Err() != nil {
					users[i] = c.connectAs(names[i])
				} else if !c.actAtRandom(random, users[i]) {
					tell() // as in a daemon, one server leads one term at a time
					synctest.Wait()
					tell = c.depose()
					time.AfterFunc(time.Duration(random.IntN(1500))*time.Millisecond, tell)
				}
				time.Sleep(time.Duration(random.IntN(3)*random.IntN(3)*random.IntN(60)) * time.Millisecond)
				synctest.Wait()
				hits += c.compareCaches(users)
			}
		})
	}
	if hits < 10000 {
		t.Fatalf("only %d cache hits were compared", hits)
	}
}

// actAtRandom returns false when it is time for a fail-over instead.
func (c *cell) actAtRandom(random *rand.Rand, u *user) bool {
	ctx := c.within(time.Duration(1+random.IntN(2500)) * time.Millisecond)
	path, other, data := modelPaths[random.IntN(len(modelPaths))], modelPaths[random.IntN(len(modelPaths))], []byte(fmt.Sprint(random.Int()))
	heads := random.IntN(2) == 0
	var txn client.Txn
	txn.Delete(path, true, nil)
	txn.Write(other, data, nil)
	changes := []func() error{
		func() error { return errorOf(u.Write(ctx, path, data, client.WriteOptions{})) },
		func() error {
			return errorOf(u.Create(ctx, path, data, client.CreateOptions{Ephemeral: heads, Replace: true}))
		},
		func() error { return u.Mkdir(ctx, path) },
		func() error { return u.Delete(ctx, path, client.DeleteOptions{Recursive: heads}) },
		func() error {
			return u.SetACL(ctx, path, client.ACL{Read: []string{map[bool]string{true: "*", false: "u1"}[heads || path == "/"]}})
		},
		func() error { return errorOf(u.Commit(ctx, &txn)) },
		func() error { return u.ClearACL(ctx, path) },
	}
	switch n := random.IntN(100); {
	case n < 45:
		for _, path := range modelPaths {
			go func() { _, _, _ = u.Read(ctx, path) }()
			go func() { _, _ = u.Entries(ctx, path) }()
		}
	case n < 78:
		go func() { _ = changes[n%len(changes)]() }() // many are bound to fail
	case n < 82:
		u.down.close()
	case n < 85:
		u.up.close()
	case n < 94:
		u.resume()
	case n < 96:
		u.cut()
	case n < 97:
		go u.Close()
	default:
		return false
	}
	return true
}

func (c *cell) compareCaches(users []*user) (hits int) {
	var image bytes.Buffer
	c.ok(errorOf(c.servers[c.leader].Snapshot().WriteTo(&image)))
	truth, err := state.Restore(&image)
	c.ok(err)
	cacheOnly, cancel := context.WithCancel(c.ctx)
	cancel()
	for _, u := range users {
		for _, path := range modelPaths {
			if u == nil {
				break
			}
			if data, stat, hit, err := u.ReadCached(path); hit {
				want := truth.Query(u.ID(), &wire.Query{Kind: wire.Query_READ, Path: path})
				same := wire.CodeOf(err) == want.Error.GetCode() && bytes.Equal(data, want.Data) &&
					stat.Generation == want.Stat.GetGeneration() && stat.ACLGeneration == want.Stat.GetAclGeneration()
				c.expect(same, "%s has %s cached as %q, %+v (%v), and it is %v", u.Principal(), path, data, stat, err, want)
				hits++
			}
			if names, err := u.List(cacheOnly, path); wire.CodeOf(err) != wire.Code_CANCELLED {
				want := truth.Query(u.ID(), &wire.Query{Kind: wire.Query_LIST, Path: path})
				var wantNames []string
				for _, e := range want.Entries {
					wantNames = append(wantNames, e.Name)
				}
				c.expect(wire.CodeOf(err) == want.Error.GetCode() && fmt.Sprint(names) == fmt.Sprint(wantNames),
					"%s has the listing of %s cached as %q (%v), and it is %v", u.Principal(), path, names, err, want)
				hits++
			}
		}
	}
	return hits
}
