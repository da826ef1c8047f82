// Package keys tests the rotation of a cell's keys, and the lives of credentials.
package keys

import (
	"context"
	"encoding/json"
	"errors"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"chubby/client"
	"chubby/daemon/datadir"
	"chubby/daemon/port"
	"chubby/internal/pki"
	"chubby/internal/wait"
	"chubby/internal/wire"
	"chubby/tests/cell"
)

var long = client.Options{Lease: wire.MaxLease}

func TestMain(m *testing.M) { cell.Main(m) }

func identityIn(t *testing.T, dir string) datadir.Identity {
	t.Helper()
	id, err := datadir.MemberDir(filepath.Join(dir, "member")).LoadIdentity()
	cell.OK(t, err)
	return id
}

func keysOf(t *testing.T, s *client.Session) client.KeysStatus {
	t.Helper()
	status, err := s.Keys(cell.Context(t))
	cell.OK(t, err)
	return status
}

// holdEverywhere takes a lock over the network and one on each member's socket, and returns what checks them.
func holdEverywhere(t *testing.T, c *cell.Cell, members []*cell.Member) (stillHeld func()) {
	sessions := []*client.Session{c.Connect(long)}
	for _, m := range members {
		sessions = append(sessions, m.Connect(long))
	}
	var holds []*client.Hold
	for _, s := range sessions {
		holds = append(holds, cell.Lock(t, s, "/held", client.LockOptions{Shared: true}))
	}
	return func() {
		t.Helper()
		for i, s := range sessions {
			cell.Stands(t, s, holds[i])
		}
	}
}

// awaitRotated waits until every running member has stored keys of another authority than the old one.
func awaitRotated(t *testing.T, c *cell.Cell, old pki.Fingerprint) {
	t.Helper()
	s := c.Connect(long)
	defer s.Close()
	cell.Eventually(t, "every running member to switch", func() bool {
		return !slices.ContainsFunc(keysOf(t, s).Members, func(name string) bool { return c.Member(name).Running() })
	})
	c.WaitReady()
	current := identityIn(t, c.Master().Dir).Credentials.Fingerprint()
	for _, m := range c.Running() {
		has := identityIn(t, m.Dir).Credentials.Fingerprint()
		cell.Expect(t, has == current && has != old, "%s has the authority %x; it was %x", m.Name, has, old)
	}
}

// admits reports whether a member answers whoever has some credentials.
func admits(t *testing.T, m *cell.Member, credentials *pki.Credentials) bool {
	t.Helper()
	path := filepath.Join(t.TempDir(), "credentials")
	cell.OK(t, os.WriteFile(path, credentials.Marshal(), 0o600))
	_, err := client.Status(cell.Context(t), client.Options{Cell: m.Address, Credentials: path, Timeout: cell.Patience, Getenv: cell.NoEnv})
	cell.Expect(t, err == nil || errors.Is(err, client.ErrPermissionDenied), "asking %s: %v", m.Name, err)
	return err == nil
}

func TestRemovedReplicasFolderOpensNothingAfterARotation(t *testing.T) {
	t.Parallel()
	c := cell.Start(t, cell.Options{Replicas: 3, Agents: 1})
	retired := c.Followers()[0]
	retired.Kill()
	c.MustRun("members", "remove", retired.Name)
	stillHeld, admin := holdEverywhere(t, c, c.Running()), c.Connect(long)
	cell.Expect(t, slices.Equal(keysOf(t, admin).Exposed, []string{retired.Name}), "the status is %+v", keysOf(t, admin))

	// The folder's authority can sign for a new administrator, and for each name that the cell knows.
	disk := identityIn(t, retired.Dir)
	operator, err := pki.LoadCredentials(c.Credentials)
	cell.OK(t, err)
	var signed []*pki.Credentials
	for _, id := range []pki.Identity{{ID: pki.NewID(), Name: "new", Role: pki.RoleAdmin}, operator.Identity, identityIn(t, c.Master().Dir).Self()} {
		credentials, err := disk.Authority.Issue(id, nil)
		cell.OK(t, err)
		cell.Expect(t, admits(t, c.Master(), credentials), "before the rotation, %q is refused", id.Name)
		signed = append(signed, credentials)
	}
	signed = append(signed, identityIn(t, c.Master().Dir).Credentials) // as on a copy of a present member's disk
	path := filepath.Join(t.TempDir(), "credentials")
	cell.OK(t, os.WriteFile(path, signed[0].Marshal(), 0o600))
	open := c.Connect(client.Options{Credentials: path})

	output := c.MustRun("keys", "rotate")
	cell.Expect(t, strings.Contains(output, "These credentials still trust the old keys") && !strings.Contains(output, "members"), "it printed:\n%s", output)
	for _, m := range c.Running() {
		cell.Expect(t, !slices.ContainsFunc(identityIn(t, m.Dir).GossipKeys(), func(key []byte) bool { return slices.Equal(key, disk.GossipKey) }), "%s takes the old gossip key", m.Name)
		cell.Expect(t, admits(t, m, operator), "%s refuses credentials from before the rotation", m.Name)
		for _, credentials := range signed {
			cell.Expect(t, !admits(t, m, credentials), "%s admits %q by the old authority", m.Name, credentials.Identity.Name)
		}
	}
	cell.Eventually(t, "the session of the old authority's administrator to end", func() bool { return open.State() == client.Expired })
	stillHeld()

	c.AddReplica()
	backup := c.MustRun("backup", "-")
	for _, signer := range identityIn(t, c.Master().Dir).Signers() {
		_, key, _ := strings.Cut(string(signer.Marshal()), "PRIVATE KEY-----\n")
		cell.Expect(t, !strings.Contains(backup, key[:64]), "the backup has an authority's key")
	}
}

func TestMembersThatWereAwayForTwoRotationsComeBack(t *testing.T) {
	t.Parallel()
	c := cell.Start(t, cell.Options{Replicas: 3, Agents: 1})
	old, away := identityIn(t, c.Master().Dir).Credentials.Fingerprint(), []*cell.Member{c.Followers()[0], c.Member("a1")}
	for _, m := range away {
		m.Kill()
	}
	stillHeld := holdEverywhere(t, c, c.Running())
	c.MustRun("keys", "rotate")
	output := c.MustRun("keys", "rotate")
	cell.Expect(t, strings.Contains(output, "until they next reach the master: "+away[0].Name+", a1."), "it printed:\n%s", output)

	// The replica that was away is needed for a quorum as soon as it is back.
	other := c.Followers()[0]
	other.Kill()
	for _, m := range away {
		m.Start(m.Move()...) // as a pod does, and nobody can read its gossip
	}
	awaitRotated(t, c, old)
	other.Start()
	stillHeld()
}

// fault strikes a cell, and returns what mends it.
type fault func(c *cell.Cell) (mend func())

func kill(members ...*cell.Member) func() {
	for _, m := range members {
		m.Kill()
	}
	return func() {
		for _, m := range members {
			m.Start()
		}
	}
}

var faults = map[string]fault{
	"the master is killed":  func(c *cell.Cell) func() { return kill(c.Master()) },
	"a follower is killed":  func(c *cell.Cell) func() { return kill(c.Followers()[0]) },
	"all are killed":        func(c *cell.Cell) func() { kill(c.Running()...)(); return func() {} },
	"the master is cut off": func(c *cell.Cell) func() { c.Isolate(c.Master()); return c.Heal },
	"a follower is cut off": func(c *cell.Cell) func() { c.Isolate(c.Followers()[0]); return c.Heal },
	"the agent is cut off":  func(c *cell.Cell) func() { c.Isolate(c.Member("a1")); return c.Heal },
}

// rotateThrough gives up on a rotation after some of its steps, lets a fault strike, and finishes the rotation
// before the fault is mended.
func rotateThrough(t *testing.T, c *cell.Cell, steps int, strike fault) {
	t.Helper()
	old, s := identityIn(t, c.Master().Dir).Credentials.Fingerprint(), c.Connect(long)
	defer s.Close()
	if steps > 0 {
		ctx, cancel := context.WithCancel(cell.Context(t))
		defer cancel()
		err := s.RotateKeys(ctx, client.RotateOptions{Progress: func(string) {
			if steps--; steps == 0 {
				cancel()
			}
		}})
		cell.Fails(t, err, client.ErrCancelled)
	}
	mend := strike(c)
	cell.OK(t, s.RotateKeys(cell.Context(t), client.RotateOptions{}))
	mend()
	awaitRotated(t, c, old)
	cell.Expect(t, !keysOf(t, s).Rotating, "the rotation has not finished")
}

// The whole table of faults and steps is in the long run.
func TestRotationIsResumedAfterFaults(t *testing.T) {
	t.Parallel()
	c := cell.Start(t, cell.Options{Agents: 1, Proxied: true})
	stillHeld := holdEverywhere(t, c, c.Members)
	rotateThrough(t, c, 1, faults["the master is killed"])
	rotateThrough(t, c, 2, faults["the master is cut off"])
	rotateThrough(t, c, 2, faults["all are killed"])
	stillHeld()
}

// jam keeps a member from storing keys.
func jam(t *testing.T, m *cell.Member) (mend func()) {
	obstacle := filepath.Join(m.Dir, "member", "identity.json.tmp")
	cell.OK(t, os.Mkdir(obstacle, 0o700))
	return func() { _ = os.Remove(obstacle) } // if that fails, so does the rotation
}

func TestMasterThatCouldNotStoreTheKeysBorrowsThem(t *testing.T) {
	t.Parallel()
	c := cell.Start(t, cell.Options{})
	stuck, s := c.Followers()[0], c.Connect(long)
	old, mend := identityIn(t, stuck.Dir).Credentials.Fingerprint(), jam(t, stuck)
	rotate := c.Spawn("keys", "rotate")
	cell.Eventually(t, "the switch", func() bool { return slices.Equal(keysOf(t, s).Members, []string{stuck.Name}) })
	c.MustRun("members", "transfer", stuck.Name)
	cell.Eventually(t, "credentials from the new master", func() bool {
		text, _ := s.IssueCredentials(cell.Context(t), "web", false)
		issued, err := pki.ParseCredentials(text)
		return err == nil && issued.Fingerprint() != old
	})
	cell.Expect(t, rotate.Running(), "the rotation has finished without a running member: %s", rotate.Stderr())
	mend()
	cell.Expect(t, rotate.Wait().Code == 0, "the rotation has failed: %s", rotate.Stderr())
	awaitRotated(t, c, old)
}

func TestRotationRetiresTheSecret(t *testing.T) {
	t.Parallel()
	c := cell.Plan(t, cell.Options{Replicas: 1})
	c.Members[0].Start()
	c.Members[0].AwaitLog("admits hosts that have the secret")
	c.AwaitFounding()
	next := filepath.Join(c.TempDir(), "next")
	for _, args := range [][]string{{"keys", "rotate"}, {"keys", "rotate", "--secret-file", c.Secret}} {
		result := c.Run(args...)
		cell.Expect(t, result.Code == 64 && strings.Contains(result.Stderr, "--secret-file"), "chubby %q: %+v", args, result)
	}
	c.MustRun("keys", "rotate", "--secret-file", next)

	m := c.NewMember("r2")
	m.Launch()
	m.AwaitLog("the cell has another secret")
	cell.OK(t, os.Rename(next, c.Secret))
	m.AwaitLog("serving")
	c.WaitReady()
}

// A retired disk may have any of the earlier secrets, and the hosts that are left still have them too.
func TestRetiredSecretIsNeverTakenUpAgain(t *testing.T) {
	t.Parallel()
	c := cell.Plan(t, cell.Options{Replicas: 1})
	m, next := c.Members[0], filepath.Join(c.TempDir(), "next")
	m.Start()
	m.AwaitLog("admits hosts that have the secret")
	m.MustRun("keys", "rotate", "--secret-file", next)
	result := m.Run("keys", "rotate", "--secret-file", c.Secret)
	cell.Expect(t, result.Code == 64 && strings.Contains(result.Stderr, "has retired"), "a rotation back to the first secret: %+v", result)
	m.MustRun("keys", "rotate", "--secret-file", c.Secret+".third")

	m.Stop()
	c.MustRun("recover", "--yes", "--data", m.Dir, "--listen", m.Listen)
	m.Start()
	m.AwaitLog("a rotation has retired the secret in this file")
	joiner := c.NewMember("r2")
	joiner.Launch()
	joiner.AwaitLog("the cell has no secret yet")
	cell.OK(t, os.Rename(c.Secret+".third", c.Secret))
	joiner.AwaitLog("joined the cell")
}

func TestRemovedMembersEraseTheirKeys(t *testing.T) {
	t.Parallel()
	c := cell.Start(t, cell.Options{Replicas: 3, Agents: 1})
	followers := c.Followers()
	followers[1].Kill()
	for _, m := range []*cell.Member{followers[1], followers[0], c.Member("a1")} {
		if c.MustRun("members", "remove", m.Name); m == followers[1] {
			m.Launch()
		}
		result := m.Process().Wait()
		_, err := os.Stat(filepath.Join(m.Dir, "member", "identity.json"))
		cell.Expect(t, result.Code == 77 && os.IsNotExist(err), "%s has its keys (%v): %+v", m.Name, err, result)
		result = m.Launch().Wait()
		cell.Expect(t, result.Code == 77 && strings.Contains(result.Stderr, "was removed"), "%s starts again: %+v", m.Name, result)
	}
}

func TestMemberThatWasRemovedBeforeARotationStillErasesItsKeys(t *testing.T) {
	t.Parallel()
	c := cell.Start(t, cell.Options{Replicas: 1, Agents: 1})
	replica, agent := c.Members[0], c.Member("a1")
	agent.Kill()
	replica.MustRun("members", "remove", agent.Name)
	replica.MustRun("credentials", "revoke", "admin") // so that nothing depends on the first authority
	replica.MustRun("keys", "rotate")
	result := agent.Launch().Wait()
	cell.Expect(t, result.Code == 77 && strings.Contains(result.Stderr, "has erased its keys"), "it ends with %+v", result)
}

func TestRemovalDoesNotFinishARotationEarly(t *testing.T) {
	t.Parallel()
	c := cell.Start(t, cell.Options{Agents: 1})
	stuck, s, ctx := c.Master(), c.Connect(long), cell.Context(t)
	mend := jam(t, stuck)
	err := s.RotateKeys(ctx, client.RotateOptions{Progress: func(step string) {
		if strings.Contains(step, "the cell has switched") {
			cell.OK(t, s.RemoveMember(ctx, "a1"))
			time.AfterFunc(time.Second, mend)
		}
	}})
	cell.OK(t, err)
	behind := keysOf(t, s).Members
	cell.Expect(t, !slices.Contains(behind, stuck.Name), "the rotation has finished without %q", behind)
}

// A program that has renewed its credentials finds only a replica that has missed the rotation.
func TestSessionOutlastsAReplicaThatLacksItsAuthority(t *testing.T) {
	t.Parallel()
	c := cell.Start(t, cell.Options{})
	away := c.Followers()[0]
	away.Kill()
	c.MustRun("keys", "rotate")
	s := c.Connect(client.Options{Credentials: c.Issue("web", false), Lease: 4 * time.Second})
	hold := cell.Lock(t, s, "/held", client.LockOptions{})
	mend := kill(c.Running()...)
	away.Start()
	cell.Eventually(t, "jeopardy", func() bool { return s.State() != client.Safe })
	time.Sleep(time.Second) // in which it tries every address again
	mend()
	cell.Write(t, s, "/f", "after the outage")
	cell.Stands(t, s, hold)
}

func TestSessionMovesToRenewedCredentialsAndNothingUsesTheOldAuthority(t *testing.T) {
	t.Parallel()
	c := cell.Start(t, cell.Options{Replicas: 1})
	m := c.Members[0]
	m.MustRun("credentials", "revoke", "admin")
	path := filepath.Join(c.TempDir(), "web")
	m.MustRun("credentials", "issue", "web", "-o", path)
	old, err := pki.LoadCredentials(path)
	cell.OK(t, err)
	front := forward(t, m.Address)
	s := c.Connect(client.Options{Cell: front.address, Credentials: path, Lease: long.Lease})
	hold := cell.Lock(t, s, "/held", client.LockOptions{})
	m.MustRun("keys", "rotate")

	m.MustRun("credentials", "issue", "web", "--ttl", "90d", "-o", path)
	cell.Eventually(t, "the session to leave its first connection", func() bool { return len(front.closed) > 0 })
	cell.Write(t, s, "/f", "after the move")
	m.MustRun("credentials", "revoke", "--id", old.Identity.ID)
	cell.Stands(t, s, hold)
	cell.Eventually(t, "the old authority to fall out of use", func() bool { return identityIn(t, m.Dir).Keyring.Unused == 1 })
	cell.Stands(t, s, hold)

	m.MustRun("credentials", "revoke", "web")
	cell.Eventually(t, "the session to end", func() bool { return s.State() == client.Expired })
}

// forwarder passes connections on to a member, and tells when the client has closed one.
type forwarder struct {
	address string
	closed  chan struct{}
}

func forward(t *testing.T, target string) forwarder {
	listener, err := net.Listen("tcp", cell.FreeAddress())
	cell.OK(t, err)
	t.Cleanup(func() { listener.Close() })
	f := forwarder{listener.Addr().String(), make(chan struct{}, 1)}
	go func() {
		for near, err := listener.Accept(); err == nil; near, err = listener.Accept() {
			go func() {
				port.Tunnel(t.Context(), near, target)
				wait.Wake(f.closed)
			}()
		}
	}()
	return f
}

func TestCredentialsExpireAndAreRevokedByIssuer(t *testing.T) {
	t.Parallel()
	c := cell.Start(t, cell.Options{Replicas: 1})
	issue := func(by *cell.Tool, name string, flags ...string) *cell.Tool {
		path := filepath.Join(c.TempDir(), name)
		by.MustRun(append([]string{"credentials", "issue", name, "--admin", "-o", path}, flags...)...)
		return c.With("CHUBBY_CREDENTIALS=" + path)
	}
	names := func() (names []string) {
		var list []struct{ Name string }
		cell.OK(t, json.Unmarshal([]byte(c.MustRun("credentials", "list", "--json")), &list))
		for _, credentials := range list {
			names = append(names, credentials.Name)
		}
		return slices.Compact(names)
	}
	began := time.Now()
	brief := issue(c.Tool, "brief", "--ttl", "1s")
	leaked := issue(c.Tool, "leaked")
	between := issue(leaked, "between")
	last := issue(between, "last")
	last.MustRun("invite", "replica")
	last.MustRun("credentials", "revoke", "between")
	issue(c.Tool, "other", "--ttl", "1h")

	c.MustRun("credentials", "revoke", "leaked", "--issued-by", "leaked")
	cell.Eventually(t, "only the right credentials to be left", func() bool { return slices.Equal(names(), []string{"admin", "other"}) })
	cell.Expect(t, time.Since(began) >= time.Second, "credentials have expired early")
	cell.Expect(t, strings.TrimSpace(c.MustRun("invite", "list", "--json")) == "[]", "the invitation is still open")
	for _, tool := range []*cell.Tool{brief, leaked, last} {
		cell.Expect(t, tool.Run("ls", "/").Code == 77, "%s still work", tool.Env)
	}
}
