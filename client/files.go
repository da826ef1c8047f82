package client

import (
	"context"
	"errors"
	"time"

	"chubby/internal/wire"
)

// Stat describes a node. Instance and generation numbers never repeat in a cell.
type Stat struct {
	Instance      uint64 // changes when the node is deleted and made again
	Generation    uint64 // changes with every write
	ACLGeneration uint64
	Size          uint64
	Checksum      uint32 // CRC-32C of the contents
	IsDir         bool
	Ephemeral     bool
	// Modified and ModifiedBy say when, by the master's clock, and by which principal a file was last written or
	// a directory made. Both are zero if that was before the cell had version 2.
	Modified   time.Time
	ModifiedBy string
	Owner      uint64 // the ID of an ephemeral file's session; otherwise 0
}

func statOf(s *wire.Stat) Stat {
	if s == nil {
		return Stat{}
	}
	return Stat{s.Instance, s.Generation, s.AclGeneration, s.Size, s.Checksum, s.IsDir, s.Ephemeral, modifiedAt(s.ModifiedUnixMs), s.ModifiedBy, s.Owner}
}

func modifiedAt(unixMs int64) time.Time {
	if unixMs == 0 {
		return time.Time{}
	}
	return time.UnixMilli(unixMs)
}

// revision is that of wire.Stat.
func (s Stat) revision() uint64 { return max(s.Generation, s.ACLGeneration) }

// Entry is a name in a directory.
type Entry struct {
	Name  string
	IsDir bool
}

// WriteOptions are the conditions of a write.
type WriteOptions struct {
	IfGeneration *uint64 // the file's generation; 0 if it must not exist
	Sequencer    string  // a hold that must stand; empty for none
}

// DeleteOptions are the reach and the conditions of a delete.
type DeleteOptions struct {
	Recursive    bool
	IfGeneration *uint64
	Sequencer    string
}

// Read returns a file's contents and metadata. The bytes are shared with the cache: do not change them.
func (s *Session) Read(ctx context.Context, path string) ([]byte, Stat, error) {
	answer, err := s.fetch(ctx, wire.Query_READ, path)
	return answer.GetData(), statOf(answer.GetStat()), err
}

// ReadCached is Read if the cache can answer, and otherwise reports no hit. It never blocks,
// and keeps no reference to path.
func (s *Session) ReadCached(path string) (data []byte, st Stat, hit bool, err error) {
	return s.ReadCachedAt(path, s.opts.Clock())
}

// ReadCachedAt is ReadCached for a binding that can read Options.Clock more cheaply than Go can.
// It must have done so after its own caller asked.
func (s *Session) ReadCachedAt(path string, now time.Duration) (data []byte, st Stat, hit bool, err error) {
	answer := s.cached(wire.Query_READ, path, now)
	return answer.GetData(), statOf(answer.GetStat()), answer != nil, answer.GetError().Err()
}

// Stat returns a node's metadata.
func (s *Session) Stat(ctx context.Context, path string) (Stat, error) {
	answer, err := s.fetch(ctx, wire.Query_STAT, path)
	return statOf(answer.GetStat()), err
}

// StatCached is to Stat what ReadCached is to Read.
func (s *Session) StatCached(path string) (st Stat, hit bool, err error) {
	answer := s.cached(wire.Query_STAT, path, s.opts.Clock())
	return statOf(answer.GetStat()), answer != nil, answer.GetError().Err()
}

// Exists reports whether there is a node at path.
func (s *Session) Exists(ctx context.Context, path string) (bool, error) {
	_, err := s.Stat(ctx, path)
	if errors.Is(err, ErrNotFound) {
		return false, nil
	}
	return err == nil, err
}

// Entries lists a directory in order of name. A listing of more than 1 MiB comes in pages: it
// has every name that was there throughout, and may or may not have those that came or went.
func (s *Session) Entries(ctx context.Context, path string) ([]Entry, error) {
	answer, err := s.fetch(ctx, wire.Query_LIST, path)
	entries := make([]Entry, 0, len(answer.GetEntries()))
	for err == nil {
		for _, e := range answer.Entries {
			entries = append(entries, Entry{e.Name, e.IsDir})
		}
		if !answer.More {
			return entries, nil
		}
		answer, err = s.query(ctx, &wire.Query{Kind: wire.Query_LIST, Path: path, After: lastOf(answer.Entries).GetName()})
	}
	return nil, err
}

// List returns the names of Entries.
func (s *Session) List(ctx context.Context, path string) ([]string, error) {
	entries, err := s.Entries(ctx, path)
	if err != nil {
		return nil, err
	}
	names := make([]string, len(entries))
	for i, e := range entries {
		names[i] = e.Name
	}
	return names, nil
}

// Write replaces a file's contents, and creates it and its parents if need be.
func (s *Session) Write(ctx context.Context, path string, data []byte, o WriteOptions) (Stat, error) {
	return s.edit(ctx, &wire.Step{Kind: wire.Step_WRITE, Path: path, Data: data, IfGeneration: o.IfGeneration}, o.Sequencer)
}

// Mkdir makes a directory and its parents. It is no error if it exists.
func (s *Session) Mkdir(ctx context.Context, path string) error {
	_, err := s.edit(ctx, &wire.Step{Kind: wire.Step_MKDIR, Path: path}, "")
	return err
}

// Delete removes a file or a directory. It does not disturb locks.
func (s *Session) Delete(ctx context.Context, path string, o DeleteOptions) error {
	_, err := s.edit(ctx, &wire.Step{Kind: wire.Step_DELETE, Path: path, Recursive: o.Recursive, IfGeneration: o.IfGeneration}, o.Sequencer)
	return err
}

// edit commits one step. Its data is not used after the return.
func (s *Session) edit(ctx context.Context, step *wire.Step, sequencer string) (Stat, error) {
	t := Txn{steps: []*wire.Step{step}}
	if sequencer != "" {
		t.Guard(sequencer)
	}
	stats, err := s.Commit(ctx, &t)
	if len(stats) == 0 {
		return Stat{}, err
	}
	return stats[0], err
}
