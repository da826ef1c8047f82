package client

import (
	"context"
	"errors"

	"chubby/internal/wire"
)

// Followed is what a Follower last knew of its file.
type Followed struct {
	Data   []byte // shared: do not change it
	Stat   Stat
	Exists bool
	Stale  bool // the cell is out of reach, or the file has not been read again since
}

//nolint:unused // followingValue calls it
func (f Followed) withStale(stale bool) Followed { return Followed{f.Data, f.Stat, f.Exists, stale} }

// Follower keeps a copy of one file, for programs that must go on through an outage. The cell sends it each
// new version, or only the latest if they come faster than it can take them.
type Follower struct{ followingValue[Followed] }

// Follow reads a file, which need not exist, and keeps the copy current.
func (s *Session) Follow(ctx context.Context, path string) (*Follower, error) {
	return follow(ctx, s, path)
}

// Follow is Session.Follow. The follower goes on from one session to the next.
func (c *Client) Follow(ctx context.Context, path string) (*Follower, error) {
	return follow(ctx, c, path)
}

func follow(ctx context.Context, conn Conn, path string) (*Follower, error) {
	f := &Follower{}
	if err := f.begin(ctx, conn, path, f); err != nil {
		return nil, err
	}
	return f, nil
}

// start returns a watch that keeps the copy current. A cell of version 1 cannot send the file, so there the
// watch is an ordinary one, and the follower reads the file after each event.
func (f *Follower) start(ctx context.Context, s *Session) (*Watch, error) {
	s.mu.Lock()
	maySendFiles := s.conn.newestVersion >= wire.CellVersion2
	s.mu.Unlock()
	if maySendFiles {
		if w, err := s.startWatch(ctx, &Watch{path: f.path, follower: f}); wire.CodeOf(err) != wire.Code_INVALID_ARGUMENT {
			return w, err
		}
	}
	return f.watchThenRead(ctx, s, f.read)
}

// keepCurrent has nothing to read for a watch that is sent the file, since that has no events.
func (f *Follower) keepCurrent(w *Watch) { f.readAfterEvents(w, f.read) }

func (f *Follower) read(ctx context.Context, s *Session) (changed bool, err error) {
	answer, err := s.fetch(ctx, wire.Query_READ, f.path)
	if err != nil && !errors.Is(err, ErrNotFound) {
		return false, err
	}
	return f.take(answer), nil
}

// revisionFor returns the version that the cell need not send to a watch. A new watch asks for any, since a cell
// that was recovered or restored meanwhile may have gone back.
func (f *Follower) revisionFor(w *Watch) uint64 {
	if !w.started {
		return 0
	}
	return f.last.Load().Stat.revision()
}

// take is given the file, without its data if the follower has that version, or without a stat if it is missing.
func (f *Follower) take(answer *wire.Answer) (changed bool) {
	next, last := &Followed{Data: answer.Data, Stat: statOf(answer.Stat), Exists: answer.Stat != nil}, f.last.Load()
	unchanged := next.Stat.revision() == last.Stat.revision() && next.Stat.Checksum == last.Stat.Checksum
	if unchanged {
		next.Data = last.Data
	}
	f.last.Store(next)
	return !unchanged
}
