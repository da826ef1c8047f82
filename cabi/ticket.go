package main

// #include "call.h"
import "C"

import (
	"context"
	"sync/atomic"

	"chubby/client"
)

// This file has the ways to wait for a lock that keep a place in its queue.

// ticket is a chubby_ticket.
type ticket struct {
	owned
	*client.LockRequest
	grants atomic.Int64 // how many waits have got its hold, and not given it back
}

var ticketType = newHandleType("ticket")

func (*ticket) handleType() handleType     { return ticketType }
func (t *ticket) giveBack(context.Context) { t.Cancel() }

func requestLock(c *call, a *C.request_lock_args) error {
	path, options, s := text("path", a.path), lockOptions(a.options, false), connected(c)
	return start(c, s, func(ctx context.Context) (*ticket, error) {
		request, err := s.client.RequestLock(ctx, path, options)
		return &ticket{owned: owned{s}, LockRequest: request}, err
	})
}

func handleRequest(c *call, a *C.handle_request_args) error {
	h, options := find[*nodeHandle](c), lockOptions(a.options, false)
	return start(c, h.session, func(ctx context.Context) (*ticket, error) {
		request, err := h.RequestLock(ctx, options)
		return &ticket{owned: h.owned, LockRequest: request}, err
	})
}

func ticketWait(c *call) error {
	t := find[*ticket](c)
	return startWaitFor(c, t.session, func(ctx context.Context) (*hold, error) {
		held, err := t.Wait(ctx)
		if err == nil {
			t.grants.Add(1)
		}
		return &hold{t.owned, held, t}, err
	})
}

func ticketCancel(c *call, a *C.ticket_cancel_args) error {
	putOptional(a.in_time, C.int(bit(find[*ticket](c).Cancel())))
	return nil
}

func ticketClose(c *call) error {
	closeHandle[*ticket](c).Cancel()
	return nil
}

// campaign is a chubby_campaign.
type campaign struct {
	owned
	*client.Campaign
}

var campaignType = newHandleType("campaign")

func (*campaign) handleType() handleType         { return campaignType }
func (c *campaign) giveBack(ctx context.Context) { c.Close(ctx) }

func campaignOpen(c *call, a *C.campaign_open_args) error {
	path, options, s := text("path", a.path), lockOptions(a.options, false), connected(c)
	mu.Lock()
	defer unlock()
	if s.closingLocked() {
		return errClosed
	}
	*a.campaign = C.uintptr_t(s.addResourceLocked(&campaign{owned{s}, s.client.Campaign(path, options)}))
	return nil
}

func campaignNext(c *call) error {
	running := find[*campaign](c)
	return startWaitFor(c, running.session, func(ctx context.Context) (*hold, error) {
		held, err := running.Next(ctx)
		return &hold{running.owned, held, nil}, err
	})
}

func campaignClose(c *call) error { return startGivingBack[*campaign](c) }
