package client

import (
	"context"
	"strings"

	"chubby/internal/wait"
	"chubby/internal/wire"
)

// EventKind says what happened.
type EventKind int

// The first four concern a path; the others, the session. Their path is the watch's own.
const (
	Created     = EventKind(wire.Event_CREATED)
	Changed     = EventKind(wire.Event_CHANGED) // contents or access lists
	Deleted     = EventKind(wire.Event_DELETED)
	LockChanged = EventKind(wire.Event_LOCK) // the holders, or their notes
	Failover    = EventKind(wire.Event_FAILOVER)
	InJeopardy  = EventKind(wire.Event_JEOPARDY)
	SafeAgain   = EventKind(wire.Event_SAFE)
	Resync      = EventKind(wire.Event_RESYNC) // events may have been lost: read everything again
)

func (k EventKind) String() string { return strings.ToLower(wire.Event_Kind(k).String()) }

// Event is news of a change. A read that follows it is at least as new.
type Event struct {
	Kind     EventKind
	Path     string
	Instance uint64
}

// Watch is a queue of events. It lasts through reconnects and fail-overs.
type Watch struct {
	session   *Session
	path      string
	recursive bool
	ready     chan struct{}
	follower  *Follower     // if set, the watch is sent its file in place of events, and passes that on
	tree      *TreeFollower // likewise for a subtree
	rereads   bool          // its events make a follower read again

	// Guarded by session.mu.
	id      uint64
	started bool
	index   uint64 // it has had every event up to this log index
	active  bool   // the master at the other end of the link knows of it
	copied  bool   // a whole update of its subtree has come
	outages uint64 // how many of the session's its follower has caught up with
	events  []Event
	err     error
}

// Watch reports changes to path and its children, or with recursive to all under it. The path
// need not exist. It sees every change made after it returns, and ends with ErrPermissionDenied if the
// principal loses the right to read the path.
func (s *Session) Watch(ctx context.Context, path string, recursive bool) (*Watch, error) {
	path, invalid := wire.CleanPath(path)
	if invalid != nil {
		return nil, invalid
	}
	return s.startWatch(ctx, &Watch{path: path, recursive: recursive})
}

func (s *Session) startWatch(ctx context.Context, w *Watch) (*Watch, error) {
	ctx, cancel := s.opts.bound(ctx)
	defer cancel()
	w.session, w.ready = s, make(chan struct{}, 1)
	c := &call{query: w.query(), watch: w}
	err := s.run(ctx, c)
	if err == nil {
		err = c.answer.Error.Err()
	}
	if err != nil {
		w.Close()
		return nil, err
	}
	return w, nil
}

func (w *Watch) query() *wire.Query {
	if w.tree != nil {
		return &wire.Query{Id: w.id, Kind: wire.Query_FOLLOW_TREE, Path: w.path, AfterNumber: w.index}
	}
	if w.follower != nil {
		return &wire.Query{Id: w.id, Kind: wire.Query_FOLLOW, Path: w.path, AfterNumber: w.follower.revisionFor(w)}
	}
	return &wire.Query{Id: w.id, Kind: wire.Query_WATCH, Path: w.path, Recursive: w.recursive, AfterNumber: w.index}
}

// Next waits for an event until the context ends. Giving up loses none.
func (w *Watch) Next(ctx context.Context) (Event, error) {
	for {
		if event, ok, err := w.Poll(); ok || err != nil {
			return event, err
		}
		select {
		case <-w.ready:
		case <-ctx.Done():
			return Event{}, interrupted(ctx)
		}
	}
}

// Poll returns the next event, if there is one. Once the watch has ended and its events have
// been taken, it returns why.
func (w *Watch) Poll() (event Event, ok bool, err error) {
	w.session.mu.Lock()
	defer w.session.mu.Unlock()
	if ok = len(w.events) > 0; ok {
		event, w.events = w.events[0], w.events[1:]
	} else {
		err = w.err
	}
	if len(w.events) > 0 || w.err != nil {
		w.signal()
	}
	return event, ok, err
}

// Ready gets a value whenever Poll may have something.
func (w *Watch) Ready() <-chan struct{} { return w.ready }

// Close ends the watch and drops its events.
func (w *Watch) Close() {
	s := w.session
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.watches.byID[w.id] == w {
		s.conn.send(&wire.ClientMessage{Body: &wire.ClientMessage_Unwatch{Unwatch: w.id}})
	}
	w.events = nil
	w.fail(wire.Errorf(wire.Code_CLOSED, "the watch on %q is closed", w.path))
}

// register is called when the watch's query gets its ID, which names the watch from then on.
func (w *Watch) register(id uint64) {
	w.id = id
	w.session.watches.byID[id] = w
}

func (w *Watch) fail(err error) {
	delete(w.session.watches.byID, w.id)
	w.err = err
	w.signal()
}

func (w *Watch) signal() { wait.Wake(w.ready) }

// push queues an event. A consumer that falls too far behind gets one resync for all of them.
func (w *Watch) push(event Event) {
	if len(w.events) >= wire.MaxQueuedEvents {
		w.events, event = nil, Event{Kind: Resync, Path: w.path}
	}
	w.events = append(w.events, event)
	w.signal()
}
