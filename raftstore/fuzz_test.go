package raftstore

import (
	"bytes"
	"io"
	"slices"
	"testing"

	"github.com/hashicorp/raft"
)

// memoryFile is a file of fixed size.
type memoryFile []byte

func (f memoryFile) ReadAt(p []byte, offset int64) (int, error)  { return copy(p, f[offset:]), nil }
func (f memoryFile) WriteAt(p []byte, offset int64) (int, error) { return copy(f[offset:], p), nil }
func (memoryFile) Sync() error                                   { return nil }
func (memoryFile) Close() error                                  { return nil }

// FuzzJournal puts two changes in valid frames, so that they get past the checksum, and
// follows them with raw bytes. Recovery must give a consistent log or report damage.
func FuzzJournal(f *testing.F) {
	logs := appendChange([]*raft.Log{entry(1, 1, 5), entry(2, 1, 0)}, 0)
	header := journalHeader{salt: 7, halfBytes: 2 * blockBytes}
	rawFrame := appendChecksum(appendField(order.AppendUint64(order.AppendUint64(nil, header.salt), 3), logs), 0)
	f.Add(logs, boundsChange(bounds{2, 2}), preamble(journalMagic))
	f.Add(valuesChange(values{"key": []byte("value")}), boundsChange(bounds{}), rawFrame)
	f.Fuzz(func(t *testing.T, first, second, raw []byte) {
		if _, err := parseJournalHeader(raw); err == nil && !bytes.HasPrefix(raw, preamble(journalMagic)) {
			t.Fatal("accepted a foreign header")
		}
		disk := make(memoryFile, blockBytes+2*header.halfBytes)
		j := journal{journalHeader: header, file: disk}
		for _, change := range [][]byte{first, second} {
			must(t, j.append(change[:min(len(change), blockBytes-frameOverheadBytes)]))
		}
		copy(disk[blockBytes+header.halfBytes:], raw)
		frames, err := header.framesAfter(0, disk)
		m := memory{values: values{}}
		for i := 0; err == nil && i < len(frames); i++ {
			err = m.apply(frames[i].payload)
		}
		if err != nil {
			wantError(t, err, ErrDamaged)
			return
		}
		for index := m.first; m.has(index); index++ {
			var l raft.Log
			if m.cached(index).decode(&l); l.Index != index {
				t.Fatalf("entry %d has index %d", index, l.Index)
			}
		}
	})
}

// FuzzSnapshot tries a file as it is and with a right checksum. Whatever is accepted must
// be exactly what the store would have written.
func FuzzSnapshot(f *testing.F) {
	f.Add(append(snapshotHeader(raft.SnapshotMeta{ID: "id", Index: 5, Term: 2, Configuration: testServers}), "data"...))
	f.Add(snapshotHeader(raft.SnapshotMeta{ID: "id"}))
	f.Fuzz(func(t *testing.T, body []byte) {
		for _, stored := range [][]byte{body, appendChecksum(bytes.Clone(body), 0)} {
			meta, contents, err := parseSnapshot(io.NewSectionReader(bytes.NewReader(stored), 0, int64(len(stored))), "id")
			if err != nil {
				continue
			}
			data, err := io.ReadAll(contents)
			must(t, err)
			if !bytes.Equal(appendChecksum(slices.Concat(snapshotHeader(*meta), data), 0), stored) {
				t.Fatalf("accepted %q as %+v", stored, meta)
			}
		}
	})
}
