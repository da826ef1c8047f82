// Package locks tests locks, leases and the witness on real daemons.
package locks

import (
	"testing"
	"time"

	"chubby/client"
	"chubby/internal/testkit/driver"
	"chubby/internal/wire"
	"chubby/tests/cell"
)

const (
	shortLease = 3 * time.Second // where expiry is the subject
	longLease  = wire.MaxLease
)

var (
	short     = client.Options{Lease: shortLease}
	long      = client.Options{Lease: longLease}
	exclusive = client.LockOptions{}
	alone     = cell.Options{Replicas: 1}
)

func TestMain(m *testing.M) { cell.Main(m) }

// each runs the variants of a test side by side.
func each[T any](t *testing.T, variants map[string]T, test func(*testing.T, T)) {
	t.Parallel()
	for name, variant := range variants {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, variant)
		})
	}
}

// remote starts a program that reaches the cell over the network.
func remote(t *testing.T, c *cell.Cell, lease time.Duration) *cell.Program {
	return cell.StartProgram(t, client.Options{Cell: c.Addresses(), Credentials: c.Credentials, Lease: lease})
}

// take has a program lock /l.
func take(p *cell.Program, lockDelay time.Duration) (hold driver.Reply) {
	return p.Must(p.Session, "session.lock", "path", "/l", "lock_delay_ms", lockDelay.Milliseconds())
}

// startGuardedWrite has a program write /data, on condition that its hold stands.
func startGuardedWrite(p *cell.Program, hold driver.Reply) driver.Pending {
	return p.Start(p.Session, "session.write", "path", "/data", "data", "from the program", "sequencer", hold.Text("sequencer"))
}

func readsValid(p *cell.Program, hold driver.Reply) bool {
	return p.Must(hold.ID, "hold.state").Flag("valid")
}

func waiters(t *testing.T, s *client.Session, path string) []client.Request {
	t.Helper()
	list, err := s.Waiters(cell.Context(t), path)
	cell.OK(t, err)
	return list
}

func holders(t *testing.T, s *client.Session, path string) []client.Request {
	t.Helper()
	list, err := s.Holders(cell.Context(t), path)
	cell.OK(t, err)
	return list
}

func awaitWaiters(t *testing.T, s *client.Session, path string, count int) {
	t.Helper()
	cell.Eventually(t, "the queue to have its length", func() bool { return len(waiters(t, s, path)) == count })
}

// queue returns once a request waits in line. The result waits for its end.
func queue(t *testing.T, s *client.Session, path string, options client.LockOptions) func() (*client.Hold, error) {
	t.Helper()
	ahead, ctx := len(waiters(t, s, path)), cell.Context(t)
	result := cell.Background(func() (*client.Hold, error) { return s.Lock(ctx, path, options) })
	awaitWaiters(t, s, path, ahead+1)
	return result
}

func granted(t *testing.T, result func() (*client.Hold, error)) *client.Hold {
	t.Helper()
	hold, err := result()
	cell.OK(t, err)
	return hold
}

func release(t *testing.T, hold *client.Hold) {
	t.Helper()
	cell.OK(t, hold.Release(cell.Context(t)))
}

func isBusy(t *testing.T, s *client.Session, path string) {
	t.Helper()
	_, err := s.Lock(cell.Context(t), path, client.LockOptions{Try: true})
	cell.Fails(t, err, client.ErrLockBusy)
}

// needsNoLease fails the test if what happened since start can have been a long lease running out.
func needsNoLease(t *testing.T, start time.Time) {
	t.Helper()
	cell.Expect(t, time.Since(start) < longLease/2, "it took %v, so it waited for the lease", time.Since(start))
}
