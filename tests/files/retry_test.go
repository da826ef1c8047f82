package files

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"chubby/client"
	"chubby/tests/cell"
)

func TestCallWhoseReplyIsLostAppliesOnceAndReturnsItsFirstResult(t *testing.T) {
	t.Parallel()
	for name, fault := range map[string]func(*testing.T, *cell.Cell){
		"lost connection": func(*testing.T, *cell.Cell) {},
		"fail-over":       func(_ *testing.T, c *cell.Cell) { c.Master().Kill() },
		"snapshot":        restartFromSnapshots,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c, ctx := cell.Start(t, cell.Options{Flags: []string{"--snapshot-after=1MiB"}}), cell.Context(t)
			other := c.Connect(client.Options{Lease: long.Lease, NoCache: true})
			s, proxy := c.ConnectThroughProxy(long)
			cell.Write(t, s, "/deleted", "")
			proxy.Drop(cell.FromMember)
			write := cell.Background(func() (client.Stat, error) { return s.Write(ctx, "/f", []byte("first"), client.WriteOptions{}) })
			remove := cell.Background(func() (any, error) { return nil, s.Delete(ctx, "/deleted", client.DeleteOptions{}) })
			lock := cell.Background(func() (*client.Hold, error) { return s.Lock(ctx, "/l", client.LockOptions{Try: true}) })
			var holders []client.Request
			cell.Eventually(t, "the calls to apply", func() bool {
				holders, _ = other.Holders(ctx, "/l")
				return len(holders) == 1 && exists(t, other, "/f") && !exists(t, other, "/deleted")
			})
			first, err := other.Stat(ctx, "/f")
			cell.OK(t, err)
			cell.Write(t, other, "/f", "later")
			cell.Write(t, other, "/deleted", "back")

			fault(t, c)
			proxy.Cut()
			proxy.Heal()
			stat, err := write()
			cell.Expect(t, err == nil && stat == first, "the write returned %+v, %v; want %+v", stat, err, first)
			_, err = remove()
			cell.OK(t, err)
			hold, err := lock()
			cell.Expect(t, err == nil && hold.Token() == holders[0].Token, "the lock came with another token, or %v", err)
			cell.Reads(t, other, "/f", "later")
			cell.Reads(t, other, "/deleted", "back")
		})
	}
}

// restartFromSnapshots makes every replica forget all that is not in a snapshot taken from now on.
func restartFromSnapshots(t *testing.T, c *cell.Cell) {
	s := c.Connect(long)
	for range 4 {
		cell.Write(t, s, "/ballast", strings.Repeat("x", 512<<10))
	}
	for _, m := range c.Members {
		cell.Eventually(t, m.Name+" to take a snapshot", func() bool {
			files, _ := os.ReadDir(filepath.Join(m.Dir, "member", "raft", "snapshots"))
			return slices.ContainsFunc(files, func(f os.DirEntry) bool { return !strings.HasSuffix(f.Name(), ".tmp") })
		})
	}
	for _, m := range c.Members {
		m.Kill()
	}
	for _, m := range c.Members {
		m.Start()
	}
}
