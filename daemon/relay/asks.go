package relay

import "container/list"

// This file paces the relay's own questions to the master.
//
// The first message of a stream cannot wait its turn on the link. After a fail-over, a program that has leaked
// watches would thus put megabytes of subscriptions ahead of everybody's KeepAlives, or so many that the link
// closed, and then the next one too. So each principal has only so much unanswered, and its further questions wait here.

const (
	askWindowBytes   = 128 << 10
	askOverheadBytes = 64 // for each question, beside its path
)

// asker is a fetch or a subscription.
type asker interface {
	stream
	// sendQuestion is called when there is room. If the uplink goes first, end is called instead.
	sendQuestion(u *uplink)
}

// askLane keeps a principal's subscriptions, which others may have joined, from waiting behind its reads.
type askLane struct {
	principal  string
	subscribes bool
}

// askWindow is the questions of one lane.
type askWindow struct {
	lane    askLane
	count   int       // sent or waiting
	bytes   int       // of those that were sent
	waiting list.List // of *askRoom
}

// askRoom is one question's part of a window. The zero value has none.
type askRoom struct {
	asker  asker
	uplink *uplink
	window *askWindow
	bytes  int
	place  *list.Element // nil unless it waits
}

// await has the asker send its question, at once if there is room.
func (room *askRoom) await(u *uplink, a asker, lane askLane, path string) {
	w := u.windows[lane]
	if w == nil {
		w = &askWindow{lane: lane}
		u.windows[lane] = w
	}
	*room = askRoom{asker: a, uplink: u, window: w, bytes: askOverheadBytes + len(path)}
	if w.count++; w.bytes < askWindowBytes {
		room.send()
	} else {
		room.place = w.waiting.PushBack(room)
	}
}

func (room *askRoom) send() {
	room.place, room.window.bytes = nil, room.window.bytes+room.bytes
	room.asker.sendQuestion(room.uplink)
}

// release is for a question that has been answered, or is no longer wanted. It may be repeated.
func (room *askRoom) release() {
	released := *room
	*room = askRoom{}
	u, w := released.uplink, released.window
	if u == nil || u.windows == nil {
		return
	}
	if released.place != nil {
		w.waiting.Remove(released.place)
	} else {
		w.bytes -= released.bytes
	}
	if w.count--; w.count == 0 {
		delete(u.windows, w.lane)
	}
	for w.bytes < askWindowBytes && w.waiting.Len() > 0 {
		w.waiting.Remove(w.waiting.Front()).(*askRoom).send()
	}
}

// fetchesOf counts the unanswered fetches in a principal's name.
func (u *uplink) fetchesOf(principal string) int {
	if w := u.windows[askLane{principal: principal}]; w != nil {
		return w.count
	}
	return 0
}

// closeWindows ends those who still wait, since the uplink has gone.
func (u *uplink) closeWindows() {
	windows := u.windows
	u.windows = nil
	for _, w := range windows {
		for e := w.waiting.Front(); e != nil; e = e.Next() {
			e.Value.(*askRoom).asker.end(true)
		}
	}
}
