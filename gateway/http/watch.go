package http

import (
	"context"
	"errors"
	"sync"
	"time"

	"chubby/client"
	"chubby/gateway/web"
	"chubby/internal/shape"
	"chubby/internal/wait"
)

// retryPause is how long a watch waits before it asks again for what the cell could not give.
const retryPause = 250 * time.Millisecond

// watcher is one request for events. Its pump takes them from the client as they come, whatever the pace of the
// caller: the client's own queue is bounded in number, and with long paths would come to 16 MiB for each watch.
type watcher struct {
	files             *client.Client
	path              string
	recursive, follow bool
	ready             chan struct{} // woken when there is something to take

	mu      sync.Mutex // guards the rest
	unsent  []byte
	changed bool  // a follower must read its file again
	err     error // that has ended the watch
}

func (g *Gateway) watch(c *call) error {
	w := &watcher{files: g.files, path: c.path, recursive: c.query.Bool("recursive"), follow: c.query.Bool("follow"), ready: make(chan struct{}, 1)}
	if c.query.Err != nil {
		return c.query.Err
	} else if w.recursive && w.follow {
		return web.Invalid("follow is for one file; to keep up with a tree, watch it with recursive, and read /v1/tree after each event")
	}
	ctx, cancel := context.WithCancel(c.r.Context())
	defer cancel()
	first, err := g.files.Watch(ctx, w.path, w.recursive)
	if err != nil {
		return err
	}
	go w.pump(ctx, first)
	out := startStream(c)
	out.send("watching", listing{w.path})
	w.push(client.Event{Kind: noEvent})
	out.end(g.whyEnded(w.deliver(ctx, out, g.limits)))
	return nil
}

// noEvent only has a follower read its file.
const noEvent client.EventKind = -1

// pump goes on from one session to the next, until ctx ends or the cell refuses the watch.
func (w *watcher) pump(ctx context.Context, watch *client.Watch) {
	for {
		event, err := watch.Next(ctx)
		if err == nil {
			w.push(event)
			continue
		}
		watch.Close()
		if errors.Is(err, client.ErrSessionExpired) {
			w.push(client.Event{Kind: client.InJeopardy, Path: w.path})
			watch, err = w.watchAgain(ctx)
		}
		if err != nil {
			w.mu.Lock()
			w.err = err
			w.mu.Unlock()
			wait.Wake(w.ready)
			return
		}
		w.push(client.Event{Kind: client.SafeAgain, Path: w.path})
		w.push(client.Event{Kind: client.Resync, Path: w.path})
	}
}

func (w *watcher) watchAgain(ctx context.Context) (*client.Watch, error) {
	for {
		watch, err := w.files.Watch(ctx, w.path, w.recursive)
		if !client.IsTransient(err) || !wait.Sleep(ctx, retryPause) {
			return watch, err
		}
	}
}

// push queues an event. A follower is sent its file in place of all but those that say whether that may be stale.
func (w *watcher) push(e client.Event) {
	defer wait.Wake(w.ready)
	w.mu.Lock()
	defer w.mu.Unlock()
	w.changed = w.follow && (w.changed || e.Kind != client.InJeopardy)
	if e.Kind == noEvent || w.follow && e.Kind != client.InJeopardy && e.Kind != client.SafeAgain {
		return
	}
	if len(w.unsent) > maxUnsentEvents {
		w.unsent = encodeChange(client.Event{Kind: client.Resync, Path: w.path})
	}
	w.unsent = append(w.unsent, encodeChange(e)...)
}

func encodeChange(e client.Event) []byte { return encodeEvent(e.Kind.String(), shape.EventOf(e)) }

func (w *watcher) take() (events []byte, changed bool, err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	events, changed, w.unsent, w.changed = w.unsent, w.changed, nil, false
	return events, changed, w.err
}

// deliver writes to the caller, and returns why it has stopped.
func (w *watcher) deliver(ctx context.Context, out stream, l *limits) error {
	var sent *client.Stat
	var retry <-chan time.Time
	for {
		select {
		case <-ctx.Done():
			return client.ErrCancelled
		case <-out.heartbeat.C:
			out.beat()
		case <-retry:
			w.push(client.Event{Kind: noEvent})
		case <-w.ready:
			events, changed, err := w.take()
			if len(events) > 0 {
				out.write(events)
			}
			if changed && err == nil {
				if sent, err = w.sendFile(ctx, out, l, sent); client.IsTransient(err) {
					retry, err = time.After(retryPause), nil
				}
			}
			if err != nil {
				return err
			}
		}
	}
}

// sendFile sends the file unless the caller has this version, and returns the one that it has then. Followers share
// the cache's copy, where a client.Follower for each would keep one of its own.
func (w *watcher) sendFile(ctx context.Context, out stream, l *limits, sent *client.Stat) (*client.Stat, error) {
	data, stat, err := w.files.Read(ctx, w.path)
	missing := errors.Is(err, client.ErrNotFound)
	if err != nil && !missing {
		return sent, err
	} else if sent != nil && sent.Generation == stat.Generation {
		return sent, nil
	}
	release, err := l.charge(4 * len(data)) // the text, and its JSON with every quote escaped
	if err != nil {
		return sent, err
	}
	defer release()
	file := node{Path: w.path}
	if !missing {
		file = nodeOf(client.Node{Path: w.path, Data: data, Stat: stat})
	}
	out.send("file", file)
	return &stat, nil
}
