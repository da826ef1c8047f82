package crowds

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"chubby/client"
	"chubby/internal/wire"
	"chubby/tests/cell"
)

func followTree(t *testing.T, s *client.Session, path string) *client.TreeFollower {
	f, err := s.FollowTree(cell.Context(t), path)
	cell.OK(t, err)
	t.Cleanup(f.Close)
	return f
}

func TestFollowerThatHasStoppedReadingHoldsUpNoOtherAndCatchesUp(t *testing.T) {
	c := start(t, cell.Options{Replicas: 1, Agents: 1})
	agent, writer := c.Member("a1"), c.Connect(long)
	proxy, options := agent.SocketProxy(), long
	options.Cell = proxy.Address
	slow := followTree(t, cell.Connect(t, options), "/t")
	var others []*client.TreeFollower
	for range 20 {
		others = append(others, followTree(t, agent.Connect(long), "/t"))
	}
	has := func(f *client.TreeFollower, want string) func() bool {
		return func() bool {
			tree := f.Get()
			a, _ := tree.Get("/t/a")
			b, _ := tree.Get("/t/b")
			cell.Expect(t, string(a.Data) == string(b.Data), "a follower has %.5q beside %.5q", a.Data, b.Data)
			return string(a.Data) == want
		}
	}
	proxy.Drop(cell.FromMember)
	var value string
	for i := range 40 {
		var txn client.Txn
		value = fmt.Sprint(i, strings.Repeat("x", 100<<10))
		txn.Write("/t/a", []byte(value), nil)
		txn.Write("/t/b", []byte(value), nil)
		_, err := writer.Commit(cell.Context(t), &txn)
		cell.OK(t, err)
	}
	for _, f := range others {
		cell.Eventually(t, "a follower to catch up", has(f, value))
	}
	proxy.Heal()
	cell.Eventually(t, "the slow follower to catch up", has(slow, value))
}

func TestMemberDropsTheLargestTreeWhenItFollowsTooMuch(t *testing.T) {
	c := start(t, cell.Options{Replicas: 1, Agents: 1})
	s, writer := c.Member("a1").Connect(long), c.Connect(long)
	cell.Write(t, writer, "/small/f", "")
	small := followTree(t, s, "/small")
	var large []*client.TreeFollower
	for _, path := range []string{"/a", "/a/b", "/a/b/c", "/a/b/c/d", "/a/b/c/d/e"} {
		large = append(large, followTree(t, s, path))
	}
	for i := range 53 {
		cell.Write(t, writer, fmt.Sprint("/a/b/c/d/e/", i), strings.Repeat("x", wire.MaxFileBytes))
	}
	cell.Eventually(t, "a large tree to be dropped", func() bool {
		return slices.ContainsFunc(large, func(f *client.TreeFollower) bool { return errors.Is(f.Get().Err, client.ErrLimitExceeded) })
	})
	cell.Write(t, writer, "/small/f", "later")
	next, err := small.Next(cell.Context(t))
	cell.Expect(t, err == nil && !next.Stale, "the small tree is stale: %v, %v", err, next.Err)
}
