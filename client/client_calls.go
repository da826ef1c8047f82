package client

import (
	"context"
	"time"

	"chubby/internal/wire"
)

// This file has the calls that a Client only passes to its session.

// Read is Session.Read.
func (c *Client) Read(ctx context.Context, path string) ([]byte, Stat, error) {
	answer, err := c.fetch(ctx, wire.Query_READ, path)
	return answer.GetData(), statOf(answer.GetStat()), err
}

// ReadCached is Session.ReadCached. It never connects.
func (c *Client) ReadCached(path string) (data []byte, st Stat, hit bool, err error) {
	return c.ReadCachedAt(path, c.opts.Clock())
}

// ReadCachedAt is Session.ReadCachedAt. It never connects.
func (c *Client) ReadCachedAt(path string, now time.Duration) (data []byte, st Stat, hit bool, err error) {
	answer := c.cached(wire.Query_READ, path, now)
	return answer.GetData(), statOf(answer.GetStat()), answer != nil, answer.GetError().Err()
}

// Stat is Session.Stat.
func (c *Client) Stat(ctx context.Context, path string) (Stat, error) {
	answer, err := c.fetch(ctx, wire.Query_STAT, path)
	return statOf(answer.GetStat()), err
}

// StatCached is Session.StatCached. It never connects.
func (c *Client) StatCached(path string) (st Stat, hit bool, err error) {
	answer := c.cached(wire.Query_STAT, path, c.opts.Clock())
	return statOf(answer.GetStat()), answer != nil, answer.GetError().Err()
}

// cached need not ask whether the session has ended, since its cache is empty then.
func (c *Client) cached(kind wire.Query_Kind, path string, now time.Duration) *wire.Answer {
	if s := c.current.Load(); s != nil {
		return s.cached(kind, path, now)
	}
	return nil
}

func (c *Client) fetch(ctx context.Context, kind wire.Query_Kind, path string) (*wire.Answer, error) {
	if answer := c.cached(kind, path, c.opts.Clock()); answer != nil {
		return answer, answer.Error.Err()
	}
	return inSession(ctx, c, func(ctx context.Context, s *Session) (*wire.Answer, error) { return s.fetch(ctx, kind, path) })
}

// Exists is Session.Exists.
func (c *Client) Exists(ctx context.Context, path string) (bool, error) {
	return inSession(ctx, c, func(ctx context.Context, s *Session) (bool, error) { return s.Exists(ctx, path) })
}

// Entries is Session.Entries.
func (c *Client) Entries(ctx context.Context, path string) ([]Entry, error) {
	return inSession(ctx, c, func(ctx context.Context, s *Session) ([]Entry, error) { return s.Entries(ctx, path) })
}

// List is Session.List.
func (c *Client) List(ctx context.Context, path string) ([]string, error) {
	return inSession(ctx, c, func(ctx context.Context, s *Session) ([]string, error) { return s.List(ctx, path) })
}

// Write is Session.Write.
func (c *Client) Write(ctx context.Context, path string, data []byte, o WriteOptions) (Stat, error) {
	return change(ctx, c, func(ctx context.Context, s *Session) (Stat, error) { return s.Write(ctx, path, data, o) })
}

// Mkdir is Session.Mkdir.
func (c *Client) Mkdir(ctx context.Context, path string) error {
	_, err := change(ctx, c, func(ctx context.Context, s *Session) (any, error) { return nil, s.Mkdir(ctx, path) })
	return err
}

// Delete is Session.Delete.
func (c *Client) Delete(ctx context.Context, path string, o DeleteOptions) error {
	_, err := change(ctx, c, func(ctx context.Context, s *Session) (any, error) { return nil, s.Delete(ctx, path, o) })
	return err
}

// Commit is Session.Commit.
func (c *Client) Commit(ctx context.Context, t *Txn) ([]Stat, error) {
	return change(ctx, c, func(ctx context.Context, s *Session) ([]Stat, error) { return s.Commit(ctx, t) })
}

// ACL is Session.ACL.
func (c *Client) ACL(ctx context.Context, path string) (ACL, error) {
	return inSession(ctx, c, func(ctx context.Context, s *Session) (ACL, error) { return s.ACL(ctx, path) })
}

// SetACL is Session.SetACL.
func (c *Client) SetACL(ctx context.Context, path string, acl ACL) error {
	_, err := change(ctx, c, func(ctx context.Context, s *Session) (any, error) { return nil, s.SetACL(ctx, path, acl) })
	return err
}

// Create is Session.Create. The handle ends with its session; Register makes a file that comes back.
func (c *Client) Create(ctx context.Context, path string, data []byte, o CreateOptions) (*Handle, error) {
	return change(ctx, c, func(ctx context.Context, s *Session) (*Handle, error) { return s.Create(ctx, path, data, o) })
}

// Open is Session.Open. The handle ends with its session.
func (c *Client) Open(ctx context.Context, path string) (*Handle, error) {
	return inSession(ctx, c, func(ctx context.Context, s *Session) (*Handle, error) { return s.Open(ctx, path) })
}

// Holders is Session.Holders.
func (c *Client) Holders(ctx context.Context, path string) ([]Request, error) {
	return inSession(ctx, c, func(ctx context.Context, s *Session) ([]Request, error) { return s.Holders(ctx, path) })
}

// Waiters is Session.Waiters.
func (c *Client) Waiters(ctx context.Context, path string) ([]Request, error) {
	return inSession(ctx, c, func(ctx context.Context, s *Session) ([]Request, error) { return s.Waiters(ctx, path) })
}

// Locks is Session.Locks.
func (c *Client) Locks(ctx context.Context, under string) ([]LockInfo, error) {
	return inSession(ctx, c, func(ctx context.Context, s *Session) ([]LockInfo, error) { return s.Locks(ctx, under) })
}

// Check is Session.Check.
func (c *Client) Check(ctx context.Context, sequencer string, o CheckOptions) (uint64, error) {
	return inSession(ctx, c, func(ctx context.Context, s *Session) (uint64, error) { return s.Check(ctx, sequencer, o) })
}

// ForceRelease is Session.ForceRelease.
func (c *Client) ForceRelease(ctx context.Context, path string) (int, error) {
	return change(ctx, c, func(ctx context.Context, s *Session) (int, error) { return s.ForceRelease(ctx, path) })
}

// Watch is Session.Watch. The watch ends with its session.
func (c *Client) Watch(ctx context.Context, path string, recursive bool) (*Watch, error) {
	return inSession(ctx, c, func(ctx context.Context, s *Session) (*Watch, error) { return s.Watch(ctx, path, recursive) })
}

// Lock is Session.Lock. If the session expires meanwhile, it joins the queue again in the next.
func (c *Client) Lock(ctx context.Context, path string, o LockOptions) (*Hold, error) {
	lock := func(ctx context.Context, s *Session) (*Hold, error) { return s.Lock(ctx, path, o) }
	if o.Try {
		return inSession(ctx, c, lock)
	}
	return inSomeSession(ctx, c, lock)
}
