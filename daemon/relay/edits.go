package relay

import (
	"context"
	"time"

	"golang.org/x/sync/semaphore"

	"chubby/internal/wait"
	"chubby/internal/wire"
)

// The large edits that may be unanswered at once. One client's own window is smaller than either, so unless its
// principal has others that write as much, it never waits here, and neither do the KeepAlives behind its edits.
const (
	principalEditBytes = 2 * wire.CommandWindowBytes
	memberEditBytes    = 3 * principalEditBytes
)

const editStallTimeout = time.Second

// editWindows bounds the memory for large edits. One that finds no room is left in its client's connection,
// which slows that client down and no other.
type editWindows struct {
	member     *semaphore.Weighted
	principals map[string]*editWindow
}

type editWindow struct {
	*semaphore.Weighted
	rooms int // that are taken or awaited
}

// editRoom is the part of the windows that one message has. Its methods accept nil.
type editRoom struct {
	windows   *editWindows
	principal string
	bytes     int64 // 0 once it is released or taken
}

func newEditWindows() editWindows {
	return editWindows{member: semaphore.NewWeighted(memberEditBytes), principals: map[string]*editWindow{}}
}

// await waits for room for a client's next message. It returns nil if that needs none, or the relay has
// stopped. It takes the mutex.
func (e *editWindows) await(c *client, size int) *editRoom {
	if size < wire.SmallBytes {
		return nil
	}
	r := c.relay
	r.mu.Lock()
	room := &editRoom{windows: e, principal: c.principal, bytes: int64(size)}
	window := e.principals[room.principal]
	if window == nil {
		window = &editWindow{Weighted: semaphore.NewWeighted(principalEditBytes)}
		e.principals[room.principal] = window
	}
	window.rooms++
	r.mu.Unlock()
	if window.Acquire(r.ctx, room.bytes) != nil || e.member.Acquire(r.ctx, room.bytes) != nil {
		return nil
	}
	return room
}

// receiveInto is Link.Receive for a message that has been given room. A client that is stopped in the middle of it would
// keep that room from the others, so it loses its connection. It does not need the mutex.
func (c *client) receiveInto(room *editRoom) (stream uint32, payload []byte, err error) {
	if room != nil {
		ctx, received := context.WithCancel(context.Background())
		defer received()
		go func() {
			for arrivals := c.link.Arrivals(); wait.Sleep(ctx, editStallTimeout); arrivals = c.link.Arrivals() {
				if c.link.Arrivals() == arrivals {
					c.link.Close()
					return
				}
			}
		}()
	}
	return c.link.Receive()
}

// take moves the room to a new owner, who must release it.
func (room *editRoom) take() *editRoom {
	if room == nil {
		return nil
	}
	taken := *room
	room.bytes = 0
	return &taken
}

func (room *editRoom) release() {
	if room == nil || room.bytes == 0 {
		return
	}
	window := room.windows.principals[room.principal]
	room.windows.member.Release(room.bytes)
	window.Release(room.bytes)
	if window.rooms--; window.rooms == 0 {
		delete(room.windows.principals, room.principal)
	}
	room.bytes = 0
}
