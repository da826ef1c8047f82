package members

import (
	"io"
	"net"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"chubby/client"
	"chubby/internal/pki"
	"chubby/tests/cell"
)

// altered returns a well-formed token with a change.
func altered(t *testing.T, token string, change func(*pki.Invitation)) string {
	invitation, err := pki.ParseInvitation(token)
	must(t, err)
	change(&invitation)
	return invitation.Token()
}

func joinArgs(token string, m *cell.Member) []string {
	return append([]string{"join", token}, m.Flags()...)
}

func TestABadInvitationAdmitsNobodyAndLeavesNothing(t *testing.T) {
	t.Parallel()
	c := cell.Start(t, cell.Options{Replicas: 1})
	admin := c.Connect(client.Options{})
	good, spent, revoked := c.Invite("replica"), c.Invite("replica"), c.Invite("agent")
	c.MustRun(joinArgs(spent, c.NewMember("r2"))...)
	altered(t, revoked, func(i *pki.Invitation) { must(t, admin.RevokeInvitation(cell.Context(t), i.ID)) })
	expired, err := admin.Invite(cell.Context(t), false, time.Millisecond)
	must(t, err)
	for _, test := range []struct {
		token string
		code  int
		word  string
	}{
		{"", 64, "empty"},
		{"hunter2", 64, "not an invitation"},
		{good[:len(good)-3], 64, "cut short"},
		{altered(t, good, func(i *pki.Invitation) { i.Secret[0]++ }), 77, "chubby invite"},
		{altered(t, good, func(i *pki.Invitation) { i.Fingerprint[0]++ }), 77, "another cell"},
		{altered(t, c.Invite("agent"), func(i *pki.Invitation) { i.Role = pki.RoleReplica }), 77, "role"},
		{spent, 77, "was used"},
		{revoked, 77, "revoked"},
		{expired, 77, "expired"},
	} {
		m := c.NewMember("newcomer")
		refused(t, c.Run(joinArgs(test.token, m)...), test.code, test.word)
		absent(t, m.Dir)
	}
	namesake := c.NewMember("r2")
	refused(t, c.Run(joinArgs(good, namesake)...), 1, "--name")
	absent(t, namesake.Dir)
	if members := c.Status().Members; len(members) != 2 {
		t.Errorf("the members are %v", members)
	}
	refused(t, c.RunWithInput("\uFEFF"+good+"\r\n", joinArgs("-", c.NewMember("r3"))...), 0, "joined")
}

func TestAJoinIsSentOnToTheMasterAndFailsCleanlyWithoutOne(t *testing.T) {
	t.Parallel()
	c := cell.Start(t, cell.Options{Replicas: 2})
	token := altered(t, c.Invite("agent"), func(i *pki.Invitation) { i.Addresses = []string{c.Followers()[0].Address} })
	c.MustRun(joinArgs(token, c.NewMember("a1"))...)
	c.MustRun(joinArgs(token, c.NewMember("a2"))...)
	for _, m := range c.Running() {
		m.Kill()
	}
	late := c.NewMember("a3")
	refused(t, c.Run(append(joinArgs(token, late), "--timeout=300ms")...), 69, "running")
	absent(t, late.Dir)
}

// loseReplies passes each connection's handshake and request on to target, and never its reply.
func loseReplies(t *testing.T, target string) string {
	listener, err := net.Listen("tcp", cell.FreeAddress())
	must(t, err)
	t.Cleanup(func() { listener.Close() })
	pass := func(front, back net.Conn) {
		defer back.Close()
		var greeted, asked atomic.Bool
		go func() {
			defer front.Close()
			_, _ = io.Copy(writerFunc(func(data []byte) (int, error) {
				if greeted.Store(true); asked.Load() {
					return len(data), nil
				}
				return front.Write(data)
			}), back)
		}()
		_, _ = io.Copy(writerFunc(func(data []byte) (int, error) {
			asked.Store(greeted.Load())
			return back.Write(data)
		}), front)
	}
	go func() {
		for {
			front, err := listener.Accept()
			if err != nil {
				return
			}
			if back, err := net.Dial("tcp", target); err == nil {
				go pass(front, back)
			}
		}
	}()
	return listener.Addr().String()
}

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(data []byte) (int, error) { return f(data) }

// interruptJoin leaves r2 admitted by the cell, and unaware of it.
func interruptJoin(t *testing.T, c *cell.Cell) (token string, m *cell.Member) {
	token, m = c.Invite("replica"), c.NewMember("r2")
	lossy := altered(t, token, func(i *pki.Invitation) { i.Addresses = []string{loseReplies(t, i.Addresses[0])} })
	first := c.Spawn(joinArgs(lossy, m)...)
	c.WaitStatus("the invitation to be spent", func(s *client.CellStatus) bool { return entry(s, "r2") != nil })
	first.Kill()
	return token, m
}

func TestAnInterruptedJoinCanStartAfreshWithANewInvitation(t *testing.T) {
	t.Parallel()
	c := cell.Start(t, cell.Options{Replicas: 1})
	_, m := interruptJoin(t, c)
	token := c.Invite("replica")
	refused(t, c.Run(joinArgs(token, m)...), 1, "chubby members remove")
	c.MustRun("members", "remove", "r2")
	c.MustRun(joinArgs(token, m)...)
	m.Start()
	awaitCaughtUp(c, m)
}

func TestOnlyTheInterruptedJoinerCanFinishItsJoin(t *testing.T) {
	t.Parallel()
	c := cell.Start(t, cell.Options{Replicas: 1})
	token, m := interruptJoin(t, c)
	refused(t, c.Run("serve", "--data", m.Dir), 1, "did not finish")
	refused(t, c.Run("join", token, "--data", c.TempDir(), "--name", "r2", "--listen", m.Listen), 77, "was used")
	c.MustRun(joinArgs(token, m)...)
	absent(t, filepath.Join(m.Dir, "joining"))
	m.Start()
	c.WaitReady()
	if voters := withRole(c.Status(), "voter"); strings.Join(voters, " ") != "r1 r2" {
		t.Errorf("the voters are %v", voters)
	}
}

func TestAJoinerHasNoVoteUntilItHasCaughtUp(t *testing.T) {
	t.Parallel()
	c := cell.Start(t, cell.Options{Replicas: 1})
	c.Join("replica")
	c.Join("replica")
	c.Members[0].Restart()
	c.MustRun("put", "/alone", "is still a quorum")
	if status := c.Status(); len(withRole(status, "standby")) != 2 || entry(status, "r2").Alive {
		t.Errorf("the members are %v", status.Members)
	}
}
