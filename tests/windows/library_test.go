//go:build wine

package windows

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"chubby/client"
	"chubby/tests/cell"
)

func awaitWaiter(t *testing.T, s *client.Session, path string) {
	t.Helper()
	cell.Eventually(t, "a waiter", func() bool {
		waiters, err := s.Waiters(cell.Context(t), path)
		return err == nil && len(waiters) == 1
	})
}

// holderOf returns the session of a lock's one holder.
func holderOf(t *testing.T, s *client.Session, path string) client.SessionInfo {
	t.Helper()
	holders, err := s.Holders(cell.Context(t), path)
	cell.Expect(t, err == nil && len(holders) == 1, "the holders are %+v, %v", holders, err)
	sessions, err := s.Sessions(cell.Context(t))
	cell.OK(t, err)
	return sessions[slices.IndexFunc(sessions, func(info client.SessionInfo) bool { return info.ID == holders[0].Session })]
}

func TestAKilledHolderOnThePipeIsReplacedEarly(t *testing.T) {
	t.Parallel()
	c := cell.Start(t, cell.Options{Replicas: 1})
	agent, s := join(t, c, "agent"), c.Connect(client.Options{})
	first := built(t, "client.exe").start(agent.pipe, "-", "/primary")
	first.await("holding")
	held := holderOf(t, s, "/primary")
	cell.Expect(t, held.Witnessed && held.Principal == "chubby@windows", "the holder's session is %+v", held)
	first.await(fmt.Sprintf("principal chubby@windows pid %d.", held.PID))

	second := built(t, "client.exe").with("CHUBBY_CELL="+agent.pipe).start("-", "-", "/primary")
	awaitWaiter(t, s, "/primary")
	first.Kill()
	second.await("holding")
	cell.Expect(t, time.Since(held.Since) < held.Lease, "the lock passed on only when a lease of %v could have ended", held.Lease)
	second.finish(0)
}

func TestTheLibraryOverTLS(t *testing.T) {
	t.Parallel()
	c := cell.Start(t, cell.Options{Replicas: 1})
	s := c.Connect(client.Options{})
	hold := cell.Lock(t, s, "/primary", client.LockOptions{})
	user := built(t, "client-lib.exe").start(c.Addresses(), onWindows(c.Issue("billing", false)), "/primary")
	user.await("principal billing ")
	awaitWaiter(t, s, "/primary")
	cell.OK(t, hold.Release(cell.Context(t)))
	user.await("holding")
	held := holderOf(t, s, "/primary")
	cell.Expect(t, !held.Witnessed && held.Principal == "billing", "the holder's session is %+v", held)
	user.finish(0)
	cell.Lock(t, s, "/primary", client.LockOptions{Try: true})
}
