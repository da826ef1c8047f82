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

	mu      sync.Mutex // guards pending
	pending news
}

// news is what a watcher has yet to act on.
type news struct {
	events  []byte // a follower has none
	changed bool   // a follower must read its file again
	lapsed  bool   // a follower's session is in jeopardy, or has expired
	err     error  // that has ended the watch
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
			w.pending.err = err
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

// push queues an event. A follower is sent its file instead.
func (w *watcher) push(e client.Event) {
	defer wait.Wake(w.ready)
	w.mu.Lock()
	defer w.mu.Unlock()
	switch n := &w.pending; {
	case w.follow && e.Kind == client.InJeopardy:
		n.lapsed = true
	case w.follow:
		n.changed, n.lapsed = true, n.lapsed && e.Kind != client.SafeAgain
	case e.Kind != noEvent:
		if len(n.events) > maxUnsentEvents {
			n.events = encodeChange(client.Event{Kind: client.Resync, Path: w.path})
		}
		n.events = append(n.events, encodeChange(e)...)
	}
}

func encodeChange(e client.Event) []byte { return encodeEvent(e.Kind.String(), shape.EventOf(e)) }

func (w *watcher) take() news {
	w.mu.Lock()
	defer w.mu.Unlock()
	n := w.pending
	w.pending.events, w.pending.changed = nil, false
	return n
}

// deliver writes to the caller, and returns why it has stopped.
func (w *watcher) deliver(ctx context.Context, out stream, l *limits) error {
	var sent *client.Stat
	var retry <-chan time.Time
	// A follower takes "safe" to mean that its copy is current. So that comes only after the file has been read again.
	told := client.SafeAgain
	tell := func(kind client.EventKind) {
		if told != kind {
			told = kind
			out.write(encodeChange(client.Event{Kind: kind, Path: w.path}))
		}
	}
	for {
		select {
		case <-ctx.Done():
			return client.ErrCancelled
		case <-out.heartbeat.C:
			out.beat()
		case <-retry:
			w.push(client.Event{Kind: noEvent})
		case <-w.ready:
			n := w.take()
			if len(n.events) > 0 {
				out.write(n.events)
			}
			if n.err != nil {
				return n.err
			} else if n.lapsed {
				tell(client.InJeopardy)
			}
			if !n.changed {
				continue
			}
			var err error
			switch sent, err = w.sendFile(ctx, out, l, sent); {
			case client.IsTransient(err):
				tell(client.InJeopardy)
				retry = time.After(retryPause)
			case err != nil:
				return err
			case !n.lapsed:
				tell(client.SafeAgain)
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
