package driver

import (
	"context"
	"strings"
	"time"

	"chubby/client"
)

// The object that a call is made on.

func on[T any](c *call) T {
	object, _ := c.driver.objects.Load(c.On)
	return object.(T)
}

func (c *call) session() conn          { return on[*session](c).conn }
func (c *call) hold() *client.Hold     { return on[*client.Hold](c) }
func (c *call) handle() *client.Handle { return on[*client.Handle](c) }

// A call's arguments, in the Go client's types. One that is absent has its zero value.

func (f Fields) path() string { return f.Text("path") }
func (f Fields) data() []byte { return []byte(f.Text("data")) }
func (f Fields) tries() bool  { return f.Text("wait_ms") == "0" }

func (f Fields) duration(key string) time.Duration {
	return time.Duration(f.Number(key)) * time.Millisecond
}

func (f Fields) list(key string) []string {
	if f.All(key) == nil {
		return nil
	}
	return strings.FieldsFunc(f.Text(key), func(r rune) bool { return r == ',' })
}

func (f Fields) generation() *uint64 {
	if f.All("if_generation") == nil {
		return nil
	}
	return new(f.Number("if_generation"))
}

func (f Fields) writeOptions() client.WriteOptions {
	return client.WriteOptions{IfGeneration: f.generation(), Sequencer: f.Text("sequencer")}
}

func (f Fields) lockOptions() client.LockOptions {
	return client.LockOptions{
		Shared: f.Flag("shared"), Limit: int(f.Number("limit")), Try: f.tries(),
		Note: []byte(f.Text("note")), LockDelay: f.duration("lock_delay_ms"), Linger: f.Flag("linger"),
	}
}

// waitContext is for a wait that asks the cell nothing, and so can be tried with no time at all.
func (c *call) waitContext() context.Context {
	if !c.tries() {
		return c.ctx
	}
	over, cancel := context.WithTimeout(c.ctx, 0)
	defer cancel()
	return over
}

// A call's results. Those that take its error return it.

func (c *call) put(keysAndValues ...any) { c.reply.Fields = c.reply.With(keysAndValues...) }

// putAs is for a call that returns one value and an error.
func (c *call) putAs(key string) func(any, error) error {
	return func(value any, err error) error {
		c.put(key, value)
		return err
	}
}

func (c *call) putStat(s client.Stat, err error) error {
	c.put("instance", s.Instance, "generation", s.Generation, "acl_generation", s.ACLGeneration,
		"size", s.Size, "checksum", s.Checksum, "is_dir", s.IsDir, "ephemeral", s.Ephemeral)
	c.putDetails(s)
	return err
}

func (c *call) putData(data []byte, s client.Stat, err error) error {
	c.put("data", data)
	return c.putStat(s, err)
}

func (c *call) putRequests(requests []client.Request, err error) error {
	c.put("count", len(requests))
	for _, r := range requests {
		c.put("session", r.Session, "token", r.Token, "principal", r.Principal, "host", r.Host, "pid", r.PID,
			"note", r.Note, "since", r.Since.Unix(), "shared", r.Shared, "limit", r.Limit, "broken", r.Broken)
	}
	return err
}

// keep is for a call that opens an object, which it makes known to later requests.
func (c *call) keep(kind string) func(any, error) error {
	return func(object any, err error) error {
		if err == nil {
			c.driver.objects.Store(c.reply.ID, object)
			c.put("opened", kind)
		}
		return err
	}
}

func (c *call) keepHold(h *client.Hold, err error) error {
	if err == nil {
		c.put("token", h.Token(), "sequencer", h.Sequencer())
	}
	return c.keep("hold")(h, err)
}

func (c *call) keepHandle(h *client.Handle, err error) error {
	if err == nil {
		c.put("instance", h.Instance())
	}
	return c.keep("handle")(h, err)
}
