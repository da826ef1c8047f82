package client

import (
	"bytes"
	"context"
	"errors"
	"sync"

	"chubby/internal/wait"
	"chubby/internal/wire"
)

// Campaign takes a lock again and again, for a program that is a candidate for as long as it runs:
//
//	campaign := c.Campaign("/db/primary", client.LockOptions{Note: address})
//	defer campaign.Close(ctx)
//	for {
//		hold, err := campaign.Next(ctx)
//		if err != nil {
//			return err
//		}
//		serve(hold.Context())
//	}
type Campaign struct {
	conn    Conn
	path    string
	options LockOptions
	ctx     context.Context // ends with Close
	stop    context.CancelFunc

	mu      sync.Mutex   // held throughout Next, which Close interrupts first
	request *LockRequest // nil while it has no place in the queue
	hold    *Hold        // of the last term, until that is released
	entered bool         // it has been in the queue
}

// Campaign returns a campaign for the lock at path, which joins the queue at its first Next. It ends with the session.
func (s *Session) Campaign(path string, o LockOptions) *Campaign { return newCampaign(s, path, o) }

// Campaign is Session.Campaign. It goes on from one session to the next, each term with a hold of its own.
func (c *Client) Campaign(path string, o LockOptions) *Campaign { return newCampaign(c, path, o) }

func newCampaign(conn Conn, path string, o LockOptions) *Campaign {
	o.Note = bytes.Clone(o.Note)
	c := &Campaign{conn: conn, path: path, options: o}
	c.ctx, c.stop = context.WithCancel(context.Background())
	return c
}

// Next ends the last term by releasing its hold, and waits in line for the next, through any outage. If the
// context ends first, the error is that of Lock, and the campaign keeps its place.
func (c *Campaign) Next(ctx context.Context) (*Hold, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(c.ctx, cancel)()
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.options.Try {
		return nil, wire.Errorf(wire.Code_INVALID_ARGUMENT, "a campaign waits in line, so it cannot be a try")
	}
	for c.ctx.Err() == nil {
		c.endTermLocked(ctx)
		hold, err := c.standLocked(ctx)
		switch {
		case c.ctx.Err() != nil:
		case err == nil:
			return hold, nil
		case ctx.Err() != nil:
			return nil, err
		case errors.Is(err, ErrLockLost): // before the term could begin
		case IsTransient(err) && c.entered, c.conn.startsOffline(err): // such as a `chubby dev` that is restarting
			wait.Sleep(ctx, firstPause)
		default:
			return nil, err
		}
	}
	return nil, wire.Errorf(wire.Code_CLOSED, "the campaign for %q is closed", c.path)
}

// standLocked joins the queue if need be, and waits for the grant.
func (c *Campaign) standLocked(ctx context.Context) (hold *Hold, err error) {
	if c.request == nil {
		if _, err := c.conn.await(ctx); err != nil {
			return nil, err
		}
		if c.request, err = c.conn.RequestLock(ctx, c.path, c.options); err != nil {
			return nil, err
		}
		c.entered = true
	}
	if c.hold, err = c.request.Wait(ctx); err == nil {
		c.request = nil
	} else if c.request.over() {
		c.request.Cancel()
		c.request = nil
	}
	return c.hold, err
}

func (c *Campaign) endTermLocked(ctx context.Context) {
	if c.hold != nil {
		_ = c.hold.Release(ctx) // that it was lost is the usual reason for a term's end
		c.hold = nil
	}
}

// Close leaves the queue, or releases the hold of the present term. A Next that is waiting gives ErrClosed.
// If the cell has not answered when the context ends, that goes on in the background.
func (c *Campaign) Close(ctx context.Context) {
	c.stop()
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.request != nil {
		c.request.Cancel()
		c.request = nil
	}
	c.endTermLocked(ctx)
}
