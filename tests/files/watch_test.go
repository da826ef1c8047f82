package files

import (
	"testing"

	"chubby/client"
	"chubby/internal/wire"
	"chubby/tests/cell"
)

func watch(t *testing.T, s *client.Session, path string) *client.Watch {
	t.Helper()
	w, err := s.Watch(cell.Context(t), path, true)
	cell.OK(t, err)
	return w
}

// next skips the events that concern the session.
func next(t *testing.T, w *client.Watch) client.Event {
	t.Helper()
	for {
		event, err := w.Next(cell.Context(t))
		cell.OK(t, err)
		if event.Kind != client.Failover && event.Kind != client.InJeopardy && event.Kind != client.SafeAgain {
			return event
		}
	}
}

func hears(t *testing.T, w *client.Watch, kind client.EventKind, path string) {
	t.Helper()
	event := next(t, w)
	cell.Expect(t, event.Kind == kind && event.Path == path, "heard %v %s, want %v %s", event.Kind, event.Path, kind, path)
}

func TestWatchHearsEachChangeMadeWhileItWasAway(t *testing.T) {
	t.Parallel()
	for _, variant := range []string{"lost connection", "fail-over", "local daemon down"} {
		t.Run(variant, func(t *testing.T) {
			t.Parallel()
			c := cell.Start(t, cell.Options{Agents: 1})
			writer := c.Connect(long)
			cell.Write(t, writer, "/dir/old", "")
			s, proxy := c.ConnectThroughProxy(long)
			leave, comeBack := func() { proxy.Drop(cell.BothWays) }, func() { proxy.Cut(); proxy.Heal() }
			if agent := c.Member("a1"); variant == "local daemon down" {
				s, leave, comeBack = agent.Connect(long), agent.Kill, func() { agent.Start() }
			}
			w := watch(t, s, "/dir")
			leave()
			cell.Write(t, writer, "/dir/new", "")
			cell.Write(t, writer, "/dir/old", "changed")
			if variant == "fail-over" {
				c.Master().Kill()
			}
			cell.OK(t, writer.Delete(cell.Context(t), "/dir/new", client.DeleteOptions{}))
			cell.Lock(t, writer, "/dir/lock", client.LockOptions{})
			comeBack()

			hears(t, w, client.Created, "/dir/new")
			hears(t, w, client.Changed, "/dir/old")
			cell.Reads(t, s, "/dir/old", "changed")
			hears(t, w, client.Deleted, "/dir/new")
			hears(t, w, client.LockChanged, "/dir/lock")
			cell.Write(t, writer, "/dir/last", "")
			hears(t, w, client.Created, "/dir/last")
		})
	}
}

func TestWatchThatMissedTooMuchHearsResync(t *testing.T) {
	t.Parallel()
	c := cell.Start(t, alone)
	writer := c.Connect(long)
	s, proxy := c.ConnectThroughProxy(long)
	w := watch(t, s, "/quiet")
	proxy.Drop(cell.BothWays)
	cell.Write(t, writer, "/quiet", "changed")
	populate(t, writer, "/busy", 2*wire.MaxRecentChanges+1)
	proxy.Cut()
	proxy.Heal()
	hears(t, w, client.Resync, "/quiet")
	cell.Reads(t, s, "/quiet", "changed")
	cell.Write(t, writer, "/quiet", "again")
	hears(t, w, client.Changed, "/quiet")
}

func TestSlowConsumerHearsResyncAndThenEachChange(t *testing.T) {
	t.Parallel()
	const changes = 2*wire.MaxQueuedEvents + 100
	c := cell.Start(t, alone)
	s, writer := c.Connect(long), c.Connect(long)
	cell.OK(t, writer.Mkdir(cell.Context(t), "/dir"))
	w := watch(t, s, "/dir")
	populate(t, writer, "/dir", changes)
	cell.Write(t, s, "/elsewhere", "") // its reply comes after every event so far

	hears(t, w, client.Resync, "/dir")
	var heard []string
	for event, ok, _ := w.Poll(); ok; event, ok, _ = w.Poll() {
		heard = append(heard, event.Path)
	}
	cell.Expect(t, len(heard) > 0 && len(heard) < wire.MaxQueuedEvents, "%d events were queued", len(heard))
	for i, path := range heard {
		cell.Expect(t, path == "/dir/"+name(changes-len(heard)+i), "event %d after the resync is for %s", i, path)
	}
}
