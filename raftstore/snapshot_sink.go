package raftstore

import (
	"bufio"
	"errors"
	"fmt"
	"hash/crc32"
	"os"

	"github.com/hashicorp/raft"

	"chubby/internal/fsutil"
)

const (
	sinkBufferBytes = 256 << 10
	// flushBytes is how often a snapshot is synced. A sync of the journal may have to wait until the file system
	// has written all other unsynced data, and a commit must not wait for a whole snapshot.
	flushBytes = 512 << 10
)

var errSinkDone = errors.New("the snapshot was already closed or cancelled")

// A sink writes one snapshot. It is for one goroutine at a time.
type sink struct {
	snapshots *snapshotStore
	meta      raft.SnapshotMeta
	out       *flushingWriter
	buffer    *bufio.Writer // keeps its first error, which Close therefore sees
	done      bool
	result    error
}

func newSink(snapshots *snapshotStore, meta raft.SnapshotMeta) (raft.SnapshotSink, error) {
	f, err := snapshots.store.cfg.createSnapshot(snapshots.unfinishedPath(meta.ID))
	if err != nil {
		return nil, err
	}
	s := &sink{snapshots: snapshots, meta: meta, out: &flushingWriter{file: f}}
	s.buffer = bufio.NewWriterSize(s.out, sinkBufferBytes)
	_, _ = s.buffer.Write(snapshotHeader(meta))
	return s, nil
}

func (s *sink) ID() string { return s.meta.ID }

func (s *sink) Write(p []byte) (int, error) {
	if s.done {
		return 0, errSinkDone
	}
	n, err := s.buffer.Write(p)
	s.meta.Size += int64(n)
	return n, err
}

// Close makes the snapshot durable. Later calls return the same result: Raft closes a sink
// again after the state machine has, and compacts the log if that succeeds.
func (s *sink) Close() error {
	if s.done {
		return s.result
	}
	s.done = true
	err := errors.Join(s.writeTrailer(), fsutil.SyncAndClose(s.out.file))
	if err == nil {
		err = s.snapshots.publish(s.meta)
	}
	if err != nil {
		s.result = fmt.Errorf("write snapshot %s: %w", s.meta.ID, err)
		_ = os.Remove(s.snapshots.unfinishedPath(s.meta.ID)) // or the next Open removes it
	}
	return s.result
}

func (s *sink) writeTrailer() error {
	if err := s.buffer.Flush(); err != nil {
		return err
	}
	_, err := s.out.Write(order.AppendUint32(nil, s.out.checksum))
	return err
}

// Cancel discards the snapshot, unless it was closed.
func (s *sink) Cancel() error {
	if s.done {
		return nil
	}
	s.done, s.result = true, errSinkDone
	return errors.Join(s.out.file.Close(), os.Remove(s.snapshots.unfinishedPath(s.meta.ID)))
}

// A flushingWriter appends to a file, syncs it every flushBytes and keeps its checksum.
type flushingWriter struct {
	file     file
	offset   int64
	checksum uint32
}

func (w *flushingWriter) Write(p []byte) (written int, err error) {
	for err == nil && written < len(p) {
		piece := p[written:min(len(p), written+flushBytes-int(w.offset%flushBytes))]
		var n int
		n, err = w.file.WriteAt(piece, w.offset)
		w.checksum = crc32.Update(w.checksum, castagnoli, piece[:n])
		w.offset += int64(n)
		written += n
		if err == nil && w.offset%flushBytes == 0 {
			err = w.file.Sync()
		}
	}
	return written, err
}
