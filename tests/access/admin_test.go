package access

import (
	"io"
	"testing"
	"time"

	"chubby/client"
	"chubby/internal/wire"
	"chubby/tests/cell"
)

func TestOnlyAdministratorsAdminister(t *testing.T) {
	t.Parallel()
	c, ctx := cell.Start(t, withAgent), cell.Context(t)
	admin := c.Member("r1").Connect(long)
	cell.OK(t, errorOf(admin.Invite(ctx, true, time.Hour)))
	invitations, err := admin.Invitations(ctx)
	cell.OK(t, err)
	// On an agent, not even root or the daemon's own user is one.
	for _, s := range []*client.Session{as(c, "app"), c.Member("a1").Connect(long)} {
		denied(t, map[string]error{
			"invite":               errorOf(s.Invite(ctx, false, time.Hour)),
			"list invitations":     errorOf(s.Invitations(ctx)),
			"revoke an invitation": s.RevokeInvitation(ctx, invitations[0].ID),
			"issue":                errorOf(s.IssueCredentials(ctx, "mine", true)),
			"list credentials":     errorOf(s.Credentials(ctx)),
			"revoke credentials":   s.RevokeCredentials(ctx, "admin"),
			"expire":               s.ExpireSession(ctx, admin.ID()),
			"back up":              s.Backup(ctx, io.Discard),
			"remove":               s.RemoveMember(ctx, "a1"),
			"take over the root":   s.SetACL(ctx, "/", only(s.Principal())),
		})
		sessions, err := s.Sessions(ctx)
		cell.Expect(t, err == nil && len(sessions) == 1 && sessions[0].ID == s.ID(), "%s sees the sessions %+v: %v", s.Principal(), sessions, err)
	}
	cell.OK(t, admin.Backup(ctx, io.Discard))
}

func TestRevocationClosesConnectionsAndWaitsOutTheLease(t *testing.T) {
	t.Parallel()
	const lease = 3 * time.Second
	c, ctx := cell.Start(t, alone), cell.Context(t)
	admin, credentials := c.Connect(long), c.Issue("app", false)
	raw := cell.DialRaw(t, c.Master().Address, credentials)
	raw.Attach(cell.NewHello())
	holder, proxy := c.ConnectThroughProxy(client.Options{Lease: lease, Credentials: credentials})
	hold := cell.Lock(t, holder, "/l", exclusive)
	proxy.Drop(cell.FromMember)

	revoked := time.Now()
	cell.OK(t, admin.RevokeCredentials(ctx, "app"))
	cell.Fails(t, errorOf(admin.Check(ctx, hold.Sequencer(), client.CheckOptions{})), client.ErrStaleSequencer)
	cell.Lock(t, admin, "/l", exclusive)
	cell.Expect(t, !hold.Valid(), "two holds read valid")
	raw.Await(func(*wire.ServerMessage) bool { return false })
	cell.Expect(t, time.Since(revoked) < wire.MaxLease/2, "a connection stayed open until its lease ended")

	proxy.Heal()
	cell.Fails(t, hold.WaitValid(ctx), client.ErrLockLost)
	denied(t, map[string]error{"connect": errorOf(client.Connect(ctx, client.Options{Credentials: credentials, Getenv: cell.NoEnv}))})
	cell.Write(t, as(c, "app"), "/f", "the name can be issued again")
}

func TestRemovedAgentsHolderKeepsItsLockUntilItKnows(t *testing.T) {
	t.Parallel()
	c := cell.Start(t, withAgent)
	admin, agent := c.Connect(long), c.Member("a1")
	hold := cell.Lock(t, agent.Connect(client.Options{Lease: 3 * time.Second}), "/l", exclusive)
	agent.Pause()
	cell.OK(t, admin.RemoveMember(cell.Context(t), "a1"))
	cell.Lock(t, admin, "/l", exclusive)
	cell.Expect(t, !hold.Valid(), "two holds read valid")
}
