package crowds

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"strings"
	"sync/atomic"
	"testing"

	"chubby/client"
	"chubby/internal/pki"
	"chubby/internal/wire"
	"chubby/tests/cell"
)

var exclusive = client.LockOptions{}

// start returns a cell whose version has risen, so that its members serve as proxies.
func start(t *testing.T, options cell.Options) *cell.Cell {
	t.Parallel()
	c := cell.Start(t, options)
	c.WaitStatus("the newest version", func(s *client.CellStatus) bool { return s.Version == wire.NewestCellVersion })
	return c
}

// connectTo opens a session that can reach only the addresses that route returns.
func connectTo(t *testing.T, c *cell.Cell, credentials string, route func(address string) string) *client.Session {
	loaded, err := pki.LoadCredentials(credentials)
	cell.OK(t, err)
	options := long
	options.Credentials = credentials
	options.Dial = func(ctx context.Context, address string) (net.Conn, error) {
		dialer := tls.Dialer{Config: loaded.DialConfig(pki.ServiceClient, "")}
		return dialer.DialContext(ctx, "tcp", route(address))
	}
	return c.Connect(options)
}

// only lets a session reach one member. All other addresses refuse.
func only(m *cell.Member) func(string) string {
	nowhere := cell.FreeAddress()
	return func(address string) string {
		if address != m.Address {
			return nowhere
		}
		return address
	}
}

func follow(t *testing.T, s *client.Session, path string) *client.Follower {
	f, err := s.Follow(cell.Context(t), path)
	cell.OK(t, err)
	return f
}

func awaitValue(t *testing.T, f *client.Follower, want string) {
	t.Helper()
	for got := f.Get(); string(got.Data) != want; {
		var err error
		got, err = f.Next(cell.Context(t))
		cell.OK(t, err)
	}
}

// works makes every kind of call, often enough for the member to ask the session to move.
func works(t *testing.T, s, other *client.Session, path string) {
	t.Helper()
	f := follow(t, s, path)
	w, err := s.Watch(cell.Context(t), path, false)
	cell.OK(t, err)
	for i := range 40 {
		hold := cell.Lock(t, s, path, exclusive)
		cell.Write(t, other, path, fmt.Sprint(i))
		cell.Reads(t, s, path, fmt.Sprint(i))
		cell.OK(t, hold.Release(cell.Context(t)))
	}
	cell.Write(t, s, path, "last")
	awaitValue(t, f, "last")
	_, err = w.Next(cell.Context(t))
	cell.OK(t, err)
}

func TestOneReachableReplicaIsEnough(t *testing.T) {
	c := start(t, cell.Options{})
	s := connectTo(t, c, c.Credentials, only(c.Followers()[0]))
	other, hold := c.Connect(long), cell.Lock(t, s, "/l", exclusive)
	works(t, s, other, "/before")
	c.Master().Kill()
	works(t, s, other, "/after")
	cell.Stands(t, s, hold)
}

func TestAnAddressThatLeadsToAnyReplicaIsEnough(t *testing.T) {
	c := start(t, cell.Options{})
	var turn atomic.Int32
	s := connectTo(t, c, c.Credentials, func(string) string { return c.Members[turn.Add(1)%3].Address })
	other, hold := c.Connect(long), cell.Lock(t, s, "/l", exclusive)
	for _, m := range c.Members {
		m.Restart()
		c.WaitReady()
		works(t, s, other, "/"+m.Name)
	}
	cell.Stands(t, s, hold)
}

func TestAMemberThatIsCutOffFromTheMasterGoesThroughAnother(t *testing.T) {
	c := start(t, cell.Options{Agents: 1, Proxied: true})
	master, follower := c.Master(), c.Followers()[0]
	other := master.Connect(long)
	for _, m := range []*cell.Member{c.Member("a1"), follower} {
		s := m.Connect(long)
		hold := cell.Lock(t, s, "/held/"+m.Name, exclusive)
		c.CutBetween(m, master)
		works(t, s, other, "/"+m.Name)
		cell.Stands(t, s, hold)
	}
}

func TestAChangeCostsTheMasterOneReadForAMember(t *testing.T) {
	const readers, changes = 100, 5
	c := start(t, cell.Options{Replicas: 1, Agents: 1})
	agent, metrics := c.Member("a1"), cell.FreeAddress()
	agent.Restart("--metrics", metrics)
	writer := c.Connect(long)
	var sessions []*client.Session
	var followers []*client.Follower
	for range readers {
		s := agent.Connect(long)
		sessions, followers = append(sessions, s), append(followers, follow(t, s, "/f"))
	}
	for i := range changes {
		cell.Write(t, writer, "/f", fmt.Sprint(i))
		for j, s := range sessions {
			awaitValue(t, followers[j], fmt.Sprint(i))
			cell.Reads(t, s, "/f", fmt.Sprint(i))
		}
	}
	// On a loaded machine the agent may take the master for silent, and its new link begins with an empty cache.
	fetches, links := cell.Metric(metrics, "chubby_relay_fetches_total"), cell.Metric(metrics, "chubby_relay_uplinks_total")
	cell.Expect(t, fetches >= changes && fetches < changes+links, "%v fetches over %v links", fetches, links)
	cell.Expect(t, cell.Metric(metrics, "chubby_relay_subscriptions") == 1, "the followers do not share a subscription")
}

func TestAMemberGivesWhatItHasOnlyToThoseWhoMayReadIt(t *testing.T) {
	c := start(t, cell.Options{})
	admin, ctx := c.Connect(long), cell.Context(t)
	cell.Write(t, admin, "/dir/open", "")
	cell.Write(t, admin, "/dir/secret", "1")
	c.MustRun("acl", "/dir/secret", "--read", "alice")
	route := only(c.Followers()[0])
	alice := connectTo(t, c, c.Issue("alice", false), route)
	bob := connectTo(t, c, c.Issue("bob", false), route)

	f := follow(t, alice, "/dir/secret")
	cell.Reads(t, alice, "/dir/secret", "1")
	_, _, err := bob.Read(ctx, "/dir/secret")
	cell.Fails(t, err, client.ErrPermissionDenied)
	_, err = bob.Follow(ctx, "/dir/secret")
	cell.Fails(t, err, client.ErrPermissionDenied)

	first := map[*client.Session]string{alice: "/dir/secret", bob: "/dir/open"}
	watches := map[*client.Session]*client.Watch{}
	for s := range first {
		watches[s], err = s.Watch(ctx, "/dir", false)
		cell.OK(t, err)
	}
	cell.Write(t, admin, "/dir/secret", "2")
	cell.Write(t, admin, "/dir/open", "2")
	for s, w := range watches {
		event, err := w.Next(ctx)
		for err == nil && event.Kind != client.Changed {
			event, err = w.Next(ctx)
		}
		cell.Expect(t, event.Path == first[s], "%s first heard of %q (%v)", s.Principal(), event.Path, err)
	}

	awaitValue(t, f, "2")
	cell.Reads(t, alice, "/dir/secret", "2")
	c.MustRun("acl", "/dir/secret", "--read", "bob")
	_, _, err = alice.Read(ctx, "/dir/secret")
	cell.Fails(t, err, client.ErrPermissionDenied)
	cell.Write(t, admin, "/dir/secret", "3")
	cell.Reads(t, bob, "/dir/secret", "3")
	cell.Eventually(t, "the follower to be stale", func() bool { return f.Get().Stale })
	cell.Expect(t, string(f.Get().Data) == "2", "the follower has %q", f.Get().Data)
}

func TestAPrincipalThatLeaksWatchesIsToldSoAndLeavesRoomForOthers(t *testing.T) {
	c := start(t, cell.Options{NoRace: true})
	replica, leaky := c.Followers()[0], c.Issue("leaky", false)
	var last *wire.Answer
	for range wire.MaxPrincipalWatches/wire.MaxWatches + 1 {
		raw := cell.DialRaw(t, replica.Address, leaky)
		raw.Attach(cell.NewHello())
		for id := range uint64(wire.MaxWatches) {
			raw.Send(0, &wire.ClientMessage{Body: &wire.ClientMessage_Query{Query: &wire.Query{Id: id + 1, Kind: wire.Query_WATCH, Path: "/app"}}})
		}
		for range wire.MaxWatches {
			last = raw.Await(func(m *wire.ServerMessage) bool { return m.GetAnswer() != nil }).GetAnswer()
		}
	}
	refusal := last.GetError()
	cell.Expect(t, refusal.GetCode() == wire.Code_LIMIT_EXCEEDED && strings.Contains(refusal.Message, `"leaky" has`), "the last answer is %v", last)
	s := connectTo(t, c, c.Issue("other", false), only(replica))
	works(t, s, s, "/other")
}
