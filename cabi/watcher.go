package main

// #include "call.h"
import "C"

import (
	"context"

	"chubby/client"
)

// watcher is a chubby_watcher. To tell an event loop that there is an event, it must take one from the
// client ahead of time. It takes only one, so the rest stay in the client's bounded queue.
type watcher struct {
	owned
	watch *client.Watch
	stop  chan struct{} // ends listen

	next    *client.Event
	err     error    // why there will be no more events
	waiting waitList // for next or err
	notice  notice
}

var watcherType = newHandleType("watcher")

func (*watcher) handleType() handleType { return watcherType }

func newWatcher(s *session, watch *client.Watch) *watcher {
	w := &watcher{owned: owned{s}, watch: watch, stop: make(chan struct{})}
	go w.listen()
	return w
}

func (w *watcher) onCloseLocked() {
	w.session.notices.retireLocked(&w.notice)
	w.waiting.wakeAllLocked()
}

func (w *watcher) giveBack(context.Context) {
	close(w.stop)
	w.watch.Close()
}

// listen looks ahead whenever the client may have an event, and once more when the session has ended.
func (w *watcher) listen() {
	for last := false; !last; {
		select {
		case <-w.watch.Ready():
		case <-w.session.client.Done():
			last = true
		case <-w.stop:
			return
		}
		mu.Lock()
		w.lookAheadLocked()
		unlock()
	}
}

func (w *watcher) readyLocked() bool { return w.next != nil || w.err != nil }

// lookAheadLocked takes the next event or error unless it has one, and then tells whoever waits for it.
func (w *watcher) lookAheadLocked() {
	if w.readyLocked() {
		return
	}
	event, ok, err := w.watch.Poll()
	if w.err = err; ok {
		w.next = &event
	}
	if w.readyLocked() {
		w.waiting.wakeAllLocked()
		w.session.notices.postLocked(&w.notice)
	}
}

func watchNext(c *call, a *C.watch_next_args) error {
	mu.Lock()
	defer unlock()
	w := findLocked[*watcher](c)
	if w.lookAheadLocked(); !w.readyLocked() {
		return w.session.waitUnlessCancelledLocked(c, &w.waiting)
	}
	w.session.notices.withdrawLocked(&w.notice)
	if w.next == nil {
		return w.err
	}
	*a.event = newEvent(w.next)
	w.next = nil
	w.lookAheadLocked()
	return nil
}

func watchNotify(c *call, a *C.watch_notify_args) error {
	mu.Lock()
	defer unlock()
	w := findLocked[*watcher](c)
	w.notice.want(C.CHUBBY_NOTICE_WATCH, c.handle, a.tag)
	if w.readyLocked() {
		w.session.notices.postLocked(&w.notice)
	}
	return nil
}

func watchWait(c *call) error {
	w, handle := find[*watcher](c), uintptr(c.handle)
	return startWait(c, w.session, func(ctx context.Context) error {
		return w.waiting.await(ctx, func() bool { return w.readyLocked() || objects[handle] == nil })
	})
}
