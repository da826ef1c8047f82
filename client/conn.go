package client

import (
	"context"
	"math/rand/v2"
	"time"

	"chubby/internal/wait"
)

// Conn is what a Session and a Client have in common, for code that works with either.
type Conn interface {
	Read(ctx context.Context, path string) ([]byte, Stat, error)
	ReadCached(path string) (data []byte, st Stat, hit bool, err error)
	ReadCachedAt(path string, now time.Duration) (data []byte, st Stat, hit bool, err error)
	Stat(ctx context.Context, path string) (Stat, error)
	StatCached(path string) (st Stat, hit bool, err error)
	Exists(ctx context.Context, path string) (bool, error)
	Entries(ctx context.Context, path string) ([]Entry, error)
	List(ctx context.Context, path string) ([]string, error)
	ReadTree(ctx context.Context, path string) (*Tree, error)
	FollowTree(ctx context.Context, path string) (*TreeFollower, error)
	Write(ctx context.Context, path string, data []byte, o WriteOptions) (Stat, error)
	Mkdir(ctx context.Context, path string) error
	Delete(ctx context.Context, path string, o DeleteOptions) error
	Commit(ctx context.Context, t *Txn) ([]Stat, error)
	ACL(ctx context.Context, path string) (ACL, error)
	SetACL(ctx context.Context, path string, acl ACL) error
	Create(ctx context.Context, path string, data []byte, o CreateOptions) (*Handle, error)
	Open(ctx context.Context, path string) (*Handle, error)
	Register(ctx context.Context, path string, data []byte) (*Registration, error)

	Lock(ctx context.Context, path string, o LockOptions) (*Hold, error)
	RequestLock(ctx context.Context, path string, o LockOptions) (*LockRequest, error)
	Campaign(path string, o LockOptions) *Campaign
	Holders(ctx context.Context, path string) ([]Request, error)
	Waiters(ctx context.Context, path string) ([]Request, error)
	Locks(ctx context.Context, under string) ([]LockInfo, error)
	Check(ctx context.Context, sequencer string, o CheckOptions) (uint64, error)
	ForceRelease(ctx context.Context, path string) (holds int, err error)

	Watch(ctx context.Context, path string, recursive bool) (*Watch, error)
	Follow(ctx context.Context, path string) (*Follower, error)
	FollowLock(ctx context.Context, path string) (*LockFollower, error)

	Session(ctx context.Context) (*Session, error)
	Current() *Session
	Go(ctx context.Context, work func(context.Context)) *Task
	State() State
	Done() <-chan struct{}
	Err() error
	Close() error

	// await returns the session to use now. It waits for one until the context ends.
	await(ctx context.Context) (*Session, error)
	options() *Options
	// firstWatch runs the start of a follower or a registration in a session.
	firstWatch(ctx context.Context, start func(context.Context, *Session) (*Watch, error)) (*Watch, error)
	// startsOffline reports whether a follower or a registration goes on after that has failed.
	startsOffline(error) bool
}

func (s *Session) options() *Options { return &s.opts }
func (c *Client) options() *Options  { return &c.opts }

// Session returns the session itself, as Client.Session returns the current one.
func (s *Session) Session(context.Context) (*Session, error) { return s, nil }

// Current returns the session itself.
func (s *Session) Current() *Session { return s }

// NextState waits until the session's state is not the given one, and returns it. It is for those who cannot set
// Options.OnState, and may miss a state that did not last.
func (s *Session) NextState(last State) State {
	for {
		s.mu.Lock()
		state, changed := s.status.state, s.status.changed
		s.mu.Unlock()
		if state != last || state >= Expired {
			return state
		}
		<-changed
	}
}

func (s *Session) await(context.Context) (*Session, error) { return s, s.Err() }

func (s *Session) firstWatch(ctx context.Context, start func(context.Context, *Session) (*Watch, error)) (*Watch, error) {
	return start(ctx, s)
}

func (s *Session) startsOffline(error) bool    { return false }
func (c *Client) startsOffline(err error) bool { return c.opts.StartOffline && IsTransient(err) }

// offlinePatience is the wait for a cell that the last attempt did not reach. A program that opens five followers as
// it starts in an outage would otherwise take five timeouts.
const offlinePatience = time.Second

func (c *Client) firstWatch(ctx context.Context, start func(context.Context, *Session) (*Watch, error)) (*Watch, error) {
	c.mu.Lock()
	offline := c.startsOffline(c.failure)
	c.mu.Unlock()
	if offline {
		brief, cancel := context.WithTimeout(ctx, offlinePatience)
		defer cancel()
		if _, err := c.await(brief); err != nil {
			return nil, err
		}
	}
	return inSession(ctx, c, start)
}

// The pause before something that goes on by itself tries again. It doubles with each failure in a row, so that
// a crowd whose credentials were revoked, say, does not keep the cell busy.
const (
	firstPause   = 250 * time.Millisecond
	longestPause = 4 * time.Second
)

// persist calls work again and again, each time with the session to use, until the context or the Conn ends.
// It returns why. The work reports whether it got anywhere before it failed.
func persist(ctx context.Context, conn Conn, work func(*Session) (progressed bool)) error {
	for pause := firstPause; ; pause = min(2*pause, longestPause) {
		ended := conn.Done()
		if s, err := conn.await(ctx); err == nil && ctx.Err() == nil {
			if ended = s.Done(); work(s) {
				pause = firstPause
			}
		}
		if !wait.SleepOrWake(ctx, pause/2+rand.N(pause/2), ended) {
			return context.Cause(ctx)
		}
		if err := conn.Err(); err != nil {
			return err
		}
	}
}
