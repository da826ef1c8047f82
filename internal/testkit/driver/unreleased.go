//go:build !released

package driver

import (
	"context"
	"maps"

	"chubby/client"
)

func init() {
	maps.Copy(calls, unreleasedCalls)
	steps["check_tree"] = func(t *client.Txn, step Step) { t.CheckTree(step.path(), step.Number("if_revision")) }
}

// conn is what a session's calls are made on.
type conn interface {
	client.Conn
	ExpireSession(ctx context.Context, id uint64) error
}

type lastingConn struct{ *client.Client }

func (c lastingConn) ExpireSession(ctx context.Context, id uint64) error {
	s, err := c.Session(ctx)
	if err != nil {
		return err
	}
	return s.ExpireSession(ctx, id)
}

// unreleasedCalls are those that the released client lacks, written as in calls.go. Helpers that name
// a new type or method of the client belong in this file too.
var unreleasedCalls = map[string]func(*call) error{
	"client": func(c *call) error {
		s, options := newSession(c)
		s.conn = lastingConn{client.New(options)}
		return c.keep("session")(s, nil)
	},
	"session.session": func(c *call) error {
		s, err := c.session().Session(c.ctx)
		if err == nil {
			c.put("session", s.ID())
		}
		return c.keep("session")(&session{conn: s}, err)
	},

	"session.describe": func(c *call) error { return c.putStat(c.session().Stat(c.ctx, c.path())) },
	"session.create": func(c *call) error {
		options := client.CreateOptions{Ephemeral: c.Flag("ephemeral"), Replace: c.Flag("replace"), Sequential: c.Flag("sequential")}
		return c.keepHandle(c.session().Create(c.ctx, c.path(), c.data(), options))
	},
	"handle.path":       func(c *call) error { return c.putAs("path")(c.handle().Path(), nil) },
	"session.read_tree": func(c *call) error { return c.putTree(c.session().ReadTree(c.ctx, c.path())) },

	"session.register": func(c *call) error { return c.keep("registration")(c.session().Register(c.ctx, c.path(), c.data())) },
	"registration.set": func(c *call) error { return on[*client.Registration](c).Set(c.ctx, c.data()) },
	"registration.listed": func(c *call) error {
		return c.putAs("listed")(on[*client.Registration](c).Listed(), nil)
	},
	"registration.close": func(c *call) error { return on[*client.Registration](c).Close(c.ctx) },

	"session.request": func(c *call) error {
		return c.keep("lockrequest")(c.session().RequestLock(c.ctx, c.path(), c.lockOptions()))
	},
	"handle.request": func(c *call) error { return c.keep("lockrequest")(c.handle().RequestLock(c.ctx, c.lockOptions())) },
	"lockrequest.wait": func(c *call) error {
		return c.keepHold(stillWaiting(on[*client.LockRequest](c).Wait(c.waitContext())))
	},
	"lockrequest.withdraw": func(c *call) error { return c.putAs("in_time")(on[*client.LockRequest](c).Cancel(), nil) },
	"session.campaign": func(c *call) error {
		return c.keep("campaign")(c.session().Campaign(c.path(), c.lockOptions()), nil)
	},
	"campaign.next": func(c *call) error { return c.keepHold(stillWaiting(on[*client.Campaign](c).Next(c.waitContext()))) },
	"campaign.close": func(c *call) error {
		on[*client.Campaign](c).Close(c.ctx)
		return nil
	},

	"follower.wait":       waitForChange,
	"session.follow_lock": func(c *call) error { return c.keep("lockfollower")(c.session().FollowLock(c.ctx, c.path())) },
	"lockfollower.get": func(c *call) error {
		last := on[*client.LockFollower](c).Get()
		c.put("stale", last.Stale)
		return c.putRequests(last.Holders, nil)
	},
	"lockfollower.wait":   waitForChange,
	"lockfollower.close":  closeObject,
	"session.follow_tree": func(c *call) error { return c.keep("treefollower")(c.session().FollowTree(c.ctx, c.path())) },
	"treefollower.get": func(c *call) error {
		last := on[*client.TreeFollower](c).Get()
		c.put("stale", last.Stale)
		return c.putTree(last.Tree, nil)
	},
	"treefollower.wait":  waitForChange,
	"treefollower.close": closeObject,
}

// stillWaiting gives one status for every way in which a wait that keeps its place can run out of time.
func stillWaiting(h *client.Hold, err error) (*client.Hold, error) {
	if client.IsTransient(err) {
		err = client.ErrTimeout
	}
	return h, err
}

func waitForChange(c *call) error {
	return on[interface{ Wait(context.Context) error }](c).Wait(c.waitContext())
}

func (c *call) putDetails(s client.Stat) {
	if c.Do == "session.describe" {
		c.put("modified", s.Modified.Unix(), "modified_by", s.ModifiedBy, "owner", s.Owner)
	}
}

func (c *call) putTree(tree *client.Tree, err error) error {
	if err == nil {
		c.put("revision", tree.Revision, "nodes", tree.Len())
		for path, data := range tree.Files() {
			c.put("path", path, "data", data)
		}
	}
	return err
}
