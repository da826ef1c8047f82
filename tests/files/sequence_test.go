package files

import (
	"slices"
	"strings"
	"testing"
	"time"

	"chubby/client"
	"chubby/tests/cell"
)

func TestSequentialFilesAreMadeOnceAndInOrderThroughAFailOver(t *testing.T) {
	t.Parallel()
	c, ctx := cell.Start(t, cell.Options{}), cell.Context(t)
	other := c.Connect(long)
	s, proxy := c.ConnectThroughProxy(long)
	first, err := s.Create(ctx, "/q/", nil, client.CreateOptions{Sequential: true})
	cell.OK(t, err)

	var txn client.Txn
	txn.Create("/q/", []byte("a"), client.CreateOptions{Sequential: true, Ephemeral: true})
	txn.Write("/count", nil, nil)
	txn.Create("/q/", []byte("b"), client.CreateOptions{Sequential: true})
	proxy.Drop(cell.FromMember)
	commit := cell.Background(func() ([]client.Stat, error) { return s.Commit(ctx, &txn) })
	cell.Eventually(t, "the transaction to apply", func() bool { return exists(t, other, "/count") })
	c.Master().Kill()
	proxy.Cut()
	proxy.Heal()
	stats, err := commit()
	cell.OK(t, err)
	last, err := other.Create(ctx, "/q/", nil, client.CreateOptions{Sequential: true})
	cell.OK(t, err)

	names, err := other.List(ctx, "/q")
	cell.OK(t, err)
	want := []string{first.Path(), txn.Paths()[0], txn.Paths()[2], last.Path()}
	for i := range want {
		want[i] = strings.TrimPrefix(want[i], "/q/")
	}
	cell.Expect(t, slices.Equal(names, want), "the queue is %q, want %q", names, want)
	stat, err := other.Stat(ctx, txn.Paths()[0])
	cell.Expect(t, err == nil && stat == stats[0], "the new master has %+v, %v; the old one had %+v", stat, err, stats[0])
	cell.Expect(t, stat.Owner == s.ID() && stat.ModifiedBy == s.Principal() && time.Since(stat.Modified).Abs() < time.Hour, "the stat is %+v", stat)

	for _, bad := range []string{"job-", "/q/\xff", "/q/a\n", "/q/../a"} {
		_, err = s.Create(ctx, bad, nil, client.CreateOptions{Sequential: true})
		cell.Fails(t, err, client.ErrInvalidArgument)
	}
	_, err = s.Create(ctx, "/q/"+strings.Repeat("n", 240), nil, client.CreateOptions{Sequential: true})
	cell.Fails(t, err, client.ErrLimitExceeded)
}
