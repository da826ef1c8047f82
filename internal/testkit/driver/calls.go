package driver

import (
	"cmp"
	"sync/atomic"

	"chubby/client"
)

// calls are those of the released Go client. A new one goes in unreleased.go.
var calls = map[string]func(*call) error{
	"connect":                connect,
	"session.close":          func(c *call) error { return c.session().Close() },
	"session.expire_session": func(c *call) error { return c.session().ExpireSession(c.ctx, c.Number("id")) },
	"session.next_state":     func(c *call) error { return c.putAs("state")(<-on[*session](c).states, nil) },
	"session.state": func(c *call) error {
		s := on[*session](c)
		c.put("dropped", s.dropped.Load(), "state", s.conn.State().String())
		return nil
	},

	"session.read":           read,
	"session.read_with_stat": read,
	"session.read_cached": func(c *call) error {
		data, stat, hit, err := c.session().ReadCached(c.path())
		if c.put("hit", hit); !hit {
			return nil
		}
		return c.putData(data, stat, err)
	},
	"session.stat":   func(c *call) error { return c.putStat(c.session().Stat(c.ctx, c.path())) },
	"session.exists": func(c *call) error { return c.putAs("exists")(c.session().Exists(c.ctx, c.path())) },
	"session.write":  func(c *call) error { return c.putStat(c.session().Write(c.ctx, c.path(), c.data(), c.writeOptions())) },
	"session.list":   func(c *call) error { return c.putAs("names")(c.session().List(c.ctx, c.path())) },
	"session.mkdir":  func(c *call) error { return c.session().Mkdir(c.ctx, c.path()) },
	"session.delete": func(c *call) error {
		options := client.DeleteOptions{Recursive: c.Flag("recursive"), IfGeneration: c.generation(), Sequencer: c.Text("sequencer")}
		return c.session().Delete(c.ctx, c.path(), options)
	},
	"session.transaction": commit,
	"session.acl": func(c *call) error {
		acl, err := c.session().ACL(c.ctx, c.path())
		c.put("read", acl.Read, "write", acl.Write, "admin", acl.Admin)
		return err
	},
	"session.set_acl": func(c *call) error {
		return c.session().SetACL(c.ctx, c.path(), client.ACL{Read: c.list("read"), Write: c.list("write"), Admin: c.list("admin")})
	},

	"session.lock":    func(c *call) error { return c.keepHold(c.session().Lock(c.ctx, c.path(), c.lockOptions())) },
	"session.holders": func(c *call) error { return c.putRequests(c.session().Holders(c.ctx, c.path())) },
	"session.waiters": func(c *call) error { return c.putRequests(c.session().Waiters(c.ctx, c.path())) },
	"session.check": func(c *call) error {
		options := client.CheckOptions{Path: c.path(), Exclusive: c.Flag("exclusive")}
		return c.putAs("token")(c.session().Check(c.ctx, c.Text("sequencer"), options))
	},
	"session.force_release": func(c *call) error { return c.putAs("count")(c.session().ForceRelease(c.ctx, c.path())) },
	"hold.state": func(c *call) error {
		h := c.hold()
		c.put("valid", h.Valid(), "lost", h.Lost(), "remaining_ns", max(h.Remaining().Nanoseconds(), 0))
		return nil
	},
	"hold.wait_invalid": func(c *call) error { return c.hold().WaitInvalid(c.waitContext()) },
	"hold.wait_valid":   func(c *call) error { return c.hold().WaitValid(c.waitContext()) },
	"hold.set_note":     func(c *call) error { return c.hold().SetNote(c.ctx, []byte(c.Text("note"))) },
	"hold.release":      func(c *call) error { return c.hold().Release(c.ctx) },

	"session.create": func(c *call) error {
		options := client.CreateOptions{Ephemeral: c.Flag("ephemeral"), Replace: c.Flag("replace")}
		return c.keepHandle(c.session().Create(c.ctx, c.path(), c.data(), options))
	},
	"session.open":          func(c *call) error { return c.keepHandle(c.session().Open(c.ctx, c.path())) },
	"handle.read":           func(c *call) error { return c.putData(c.handle().Read(c.ctx)) },
	"handle.read_with_stat": func(c *call) error { return c.putData(c.handle().Read(c.ctx)) },
	"handle.write":          func(c *call) error { return c.putStat(c.handle().Write(c.ctx, c.data(), c.writeOptions())) },
	"handle.lock":           func(c *call) error { return c.keepHold(c.handle().Lock(c.ctx, c.lockOptions())) },
	"handle.close":          func(c *call) error { return c.handle().Close(c.ctx) },

	"session.watch": func(c *call) error { return c.keep("watch")(c.session().Watch(c.ctx, c.path(), c.Flag("recursive"))) },
	"watch.get": func(c *call) error {
		event, err := on[*client.Watch](c).Next(c.waitContext())
		c.put("kind", event.Kind, "path", event.Path, "instance", event.Instance)
		return err
	},
	"watch.close":    closeObject,
	"session.follow": func(c *call) error { return c.keep("follower")(c.session().Follow(c.ctx, c.path())) },
	"follower.get": func(c *call) error {
		last := on[*client.Follower](c).Get()
		c.put("exists", last.Exists, "stale", last.Stale)
		return c.putData(last.Data, last.Stat, nil)
	},
	"follower.close": closeObject,
}

// session is a client's session, with what it has told of its changes of state.
type session struct {
	conn    conn
	states  chan client.State // the first that session.next_state has not taken
	dropped atomic.Bool       // it went from safe to expired, with no jeopardy between
}

// newSession returns a session that has yet to get its conn, and the options for that.
func newSession(c *call) (*session, client.Options) {
	s, last := &session{states: make(chan client.State, 64)}, client.Safe
	o := c.driver.Options
	o.Cell, o.Credentials = cmp.Or(c.Text("cell"), o.Cell), cmp.Or(c.Text("credentials"), o.Credentials)
	o.Lease, o.Timeout, o.Grace = c.duration("lease_ms"), c.duration("timeout_ms"), c.duration("grace_ms")
	o.NoCache, o.NoWitness = c.Flag("no_cache"), c.Flag("no_witness")
	o.OnState = func(state client.State) {
		if state == client.Expired {
			s.dropped.Store(last == client.Safe)
		}
		last = state
		select {
		case s.states <- state:
		default: // most tests never take them
		}
	}
	return s, o
}

func connect(c *call) error {
	s, options := newSession(c)
	connected, err := client.Connect(c.ctx, options)
	if s.conn = connected; err == nil {
		c.put("session", connected.ID(), "principal", connected.Principal())
	}
	return c.keep("session")(s, err)
}

func read(c *call) error { return c.putData(c.session().Read(c.ctx, c.path())) }

var steps = map[string]func(*client.Txn, Step){
	"check":  func(t *client.Txn, step Step) { t.Check(step.path(), step.generation()) },
	"write":  func(t *client.Txn, step Step) { t.Write(step.path(), step.data(), step.generation()) },
	"delete": func(t *client.Txn, step Step) { t.Delete(step.path(), step.Flag("recursive"), step.generation()) },
}

func commit(c *call) error {
	var t client.Txn
	for _, step := range c.Steps {
		steps[step.Do](&t, step)
		if step.All("sequencer") != nil {
			t.Guard(step.Text("sequencer"))
		}
	}
	stats, err := c.session().Commit(c.ctx, &t)
	for _, stat := range stats {
		_ = c.putStat(stat, nil)
	}
	return err
}

func closeObject(c *call) error {
	on[interface{ Close() }](c).Close()
	return nil
}
