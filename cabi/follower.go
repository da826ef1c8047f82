package main

// #include "call.h"
import "C"

import (
	"context"

	"chubby/client"
	"chubby/internal/wire"
)

// follower is a chubby_follower of any kind. The client tells of each change once, but any number of threads
// may wait for it. So this counts the changes, and each waiter says which it has seen.
type follower struct {
	owned
	copy clientFollower
	path string

	version uint64
	err     error    // why there will be no more changes
	waiting waitList // for either
}

var followerType = newHandleType("follower")

func (*follower) handleType() handleType     { return followerType }
func (f *follower) giveBack(context.Context) { f.copy.Close() }

// clientFollower is a client.Follower or LockFollower, or a treeFollower.
type clientFollower interface {
	Wait(context.Context) error
	Pending() error
	Close()
}

func startFollowing[F clientFollower](c *call, cPath *C.char, open func(client.Conn, context.Context, string) (F, error)) error {
	path, s := text("path", cPath), connected(c)
	return start(c, s, func(ctx context.Context) (*follower, error) {
		opened, err := open(s.client, ctx, path)
		if err != nil {
			return nil, err
		}
		f := &follower{owned: owned{s}, copy: opened, path: path, version: uint64(bit(opened.Pending() == nil))}
		go func() {
			for err == nil {
				err = opened.Wait(context.Background())
				f.count(err)
			}
		}()
		return f, nil
	})
}

func (f *follower) count(err error) {
	mu.Lock()
	defer unlock()
	if f.err = err; err == nil {
		f.version++
	}
	f.waiting.wakeAllLocked()
}

// findCopy returns the client's follower, or refuses the call if that is of another kind or has no value yet.
func findCopy[F any](c *call, of string) (*follower, F) {
	f := find[*follower](c)
	found, ok := f.copy.(F)
	if !ok {
		refuse(wire.Code_INVALID_ARGUMENT, "the follower of %q does not follow a %s", f.path, of)
	}
	if err := f.copy.Pending(); err != nil {
		refuse(wire.Code_UNAVAILABLE, "%v", err)
	}
	return f, found
}

func follow(c *call, a *C.follow_args) error { return startFollowing(c, a.path, client.Conn.Follow) }

func followLock(c *call, a *C.follow_lock_args) error {
	return startFollowing(c, a.path, client.Conn.FollowLock)
}

func followedFile(c *call, stale *C.int) (file, error) {
	f, found := findCopy[*client.Follower](c, "file")
	last := found.Get()
	putOptional(stale, C.int(bit(last.Stale)))
	if !last.Exists {
		return file{}, wire.Errorf(wire.Code_NOT_FOUND, "%q does not exist", f.path)
	}
	return file{last.Data, last.Stat}, nil
}

func followGet(c *call, a *C.follow_get_args) error {
	last, err := followedFile(c, a.stale)
	if err == nil {
		last.put(a.data, a.length, a.metadata)
	}
	return err
}

func followDescribe(c *call, a *C.follow_describe_args) error {
	last, err := followedFile(c, a.stale)
	if err == nil {
		last.describe(a.data, a.details)
	}
	return err
}

func followHolders(c *call, a *C.follow_holders_args) error {
	_, found := findCopy[*client.LockFollower](c, "lock")
	last := found.Get()
	putOptional(a.stale, C.int(bit(last.Stale)))
	*a.requests, *a.count = newRequests(last.Holders), C.size_t(len(last.Holders))
	return nil
}

func followWait(c *call, a *C.follow_wait_args) error {
	f, seen := find[*follower](c), uint64(a.seen)
	return startWaitFor(c, f.session, func(ctx context.Context) (version uint64, ended error) {
		err := f.waiting.await(ctx, func() bool {
			version, ended = f.version, f.err
			return version > seen || ended != nil
		})
		if err != nil || version > seen {
			return version, err
		}
		return 0, ended
	})
}

func followClose(c *call) error {
	closeHandle[*follower](c).copy.Close()
	return nil
}
