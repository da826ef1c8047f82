package main

// #include "call.h"
import "C"

import (
	"context"

	"chubby/client"
	"chubby/internal/wire"
)

// watcher is a chubby_watcher. It takes one event ahead, to know whether there is one; the rest
// stay in the client's bounded queue.
type watcher struct {
	owned
	watch *client.Watch
	stop  chan struct{}

	next    *client.Event
	err     error // why there will be no more
	changed condition
	notice  notice
}

func (*watcher) handleType() handleType { return typeWatcher }

func (w *watcher) detach() {
	w.session.notices.withdraw(&w.notice)
	w.notice.wanted = false
	w.changed.broadcast()
}

func (w *watcher) discard(context.Context) {
	close(w.stop)
	w.watch.Close()
}

func watch(c *call) error {
	path, recursive := c.pathText(), onlyFlags(c.flags, C.CHUBBY_RECURSIVE).has(C.CHUBBY_RECURSIVE)
	s, cl := connected(c)
	return s.start(c, job{yield: C.YIELD_WATCHER, run: func(ctx context.Context) (result, error) {
		watch, err := cl.Watch(ctx, path, recursive)
		if err != nil {
			return result{}, err
		}
		w := &watcher{owned: owned{s}, watch: watch, stop: make(chan struct{})}
		go w.listen(cl.Done())
		return result{gained: w}, nil
	}})
}

func (w *watcher) listen(sessionDone <-chan struct{}) {
	for last := false; !last; {
		select {
		case <-w.watch.Ready():
		case <-sessionDone:
			last = true
		case <-w.stop:
			return
		}
		mu.Lock()
		w.lookAhead()
		unlock()
	}
}

func (w *watcher) ready() bool { return w.next != nil || w.err != nil }

// lookAhead announces the watcher if it becomes ready. It needs mu.
func (w *watcher) lookAhead() {
	if w.ready() {
		return
	}
	event, ok, err := w.watch.Poll()
	if w.err = err; ok {
		w.next = &event
	}
	if w.ready() {
		w.changed.broadcast()
		w.session.notices.post(&w.notice)
	}
}

func watchNext(c *call) error {
	mu.Lock()
	defer unlock()
	w := find[*watcher](c)
	if w.lookAhead(); !w.ready() {
		return w.session.sleep(c, &w.changed)
	}
	w.session.notices.withdraw(&w.notice)
	if w.next == nil {
		return w.err
	}
	c.putEvent(w.next)
	w.next = nil
	w.lookAhead()
	return nil
}

func watchNotify(c *call) error {
	mu.Lock()
	defer unlock()
	w := find[*watcher](c)
	w.notice.ask(C.CHUBBY_NOTICE_WATCH, c)
	if w.ready() {
		w.session.notices.post(&w.notice)
	}
	return nil
}

// follower is a chubby_follower.
type follower struct {
	owned
	*client.Follower
	path string
}

func (*follower) handleType() handleType    { return typeFollower }
func (f *follower) discard(context.Context) { f.Close() }

func follow(c *call) error {
	path := c.pathText()
	s, cl := connected(c)
	return s.start(c, job{yield: C.YIELD_FOLLOWER, run: func(ctx context.Context) (result, error) {
		f, err := cl.Follow(ctx, path)
		return result{gained: &follower{owned{s}, f, path}}, err
	}})
}

func followGet(c *call) error {
	f := lookup[*follower](c)
	last := f.Get()
	c.number = C.uint64_t(bit(last.Stale))
	if !last.Exists {
		return wire.Errorf(wire.Code_NOT_FOUND, "%q does not exist", f.path)
	}
	c.putMetadata(last.Stat)
	putBytes(c, last.Data)
	return nil
}
