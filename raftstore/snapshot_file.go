package raftstore

import (
	"bufio"
	"errors"
	"hash/crc32"
	"io"
	"os"
	"path/filepath"

	"github.com/hashicorp/raft"
)

const (
	snapshotMagic        = "CHUBBYSN"
	snapshotPrefixBytes  = preambleBytes + lengthBytes
	maxSnapshotMetaBytes = 1 << 20
	snapshotReadBytes    = 64 << 10
)

func snapshotHeader(meta raft.SnapshotMeta) []byte {
	b := appendField(nil, meta.ID)
	b = order.AppendUint64(b, meta.Index)
	b = order.AppendUint64(b, meta.Term)
	b = order.AppendUint64(b, meta.ConfigurationIndex)
	for _, server := range meta.Configuration.Servers {
		b = append(b, byte(server.Suffrage))
		b = appendField(appendField(b, string(server.ID)), string(server.Address))
	}
	return appendField(preamble(snapshotMagic), b)
}

func parseSnapshotMeta(b []byte) (*raft.SnapshotMeta, bool) {
	d := decoder{rest: b}
	meta := &raft.SnapshotMeta{
		Version: 1, ID: string(d.field()), Index: d.number(8), Term: d.number(8), ConfigurationIndex: d.number(8),
	}
	for len(d.rest) > 0 {
		meta.Configuration.Servers = append(meta.Configuration.Servers, raft.Server{
			Suffrage: raft.ServerSuffrage(d.number(1)),
			ID:       raft.ServerID(d.field()),
			Address:  raft.ServerAddress(d.field()),
		})
	}
	return meta, !d.bad
}

func brokenSnapshot(id string) error {
	return damaged("snapshot %s is cut short or fails its checksum", id)
}

// A snapshotReader yields a snapshot's data. It withholds the last bytes unless the whole
// file, as it has just read it, matches its checksum.
type snapshotReader struct {
	io.Closer
	id        string
	in        *bufio.Reader // the data, then the checksum
	leftBytes int64
	checksum  uint32
	err       error
	onDamage  func(error) error
}

func (r *snapshotReader) Read(p []byte) (int, error) {
	if r.err != nil {
		return 0, r.err
	}
	n, err := io.ReadFull(r.in, p[:min(int64(len(p)), r.leftBytes)])
	r.checksum = crc32.Update(r.checksum, castagnoli, p[:n])
	r.leftBytes -= int64(n)
	intact := true
	if err == nil && r.leftBytes == 0 {
		var trailer []byte
		trailer, err = r.in.Peek(checksumBytes)
		intact = err != nil || order.Uint32(trailer) == r.checksum
		r.err = io.EOF
	}
	if !intact || errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		err = r.onDamage(brokenSnapshot(r.id))
	}
	if err != nil {
		r.err = err
		return 0, err
	}
	return n, nil
}

// openSnapshot verifies a snapshot's file and returns a reader at the start of its data.
func openSnapshot(dir, id string) (*raft.SnapshotMeta, *snapshotReader, error) {
	f, err := os.Open(filepath.Join(dir, id))
	if err != nil {
		return nil, nil, err
	}
	info, err := f.Stat()
	if err != nil {
		return nil, nil, errors.Join(err, f.Close())
	}
	meta, contents, err := parseSnapshot(io.NewSectionReader(f, 0, info.Size()), id)
	if err != nil {
		return nil, nil, errors.Join(err, f.Close())
	}
	contents.Closer = f
	return meta, contents, nil
}

func parseSnapshot(f *io.SectionReader, id string) (*raft.SnapshotMeta, *snapshotReader, error) {
	header, err := readSnapshotHeader(f, id)
	if err != nil {
		return nil, nil, err
	}
	meta, ok := parseSnapshotMeta(header[snapshotPrefixBytes:])
	meta.Size = f.Size() - int64(len(header)) - checksumBytes
	if !ok || meta.ID != id {
		return nil, nil, brokenSnapshot(id)
	}
	newReader := func() *snapshotReader {
		return &snapshotReader{
			id:        id,
			in:        bufio.NewReaderSize(io.NewSectionReader(f, int64(len(header)), meta.Size+checksumBytes), snapshotReadBytes),
			leftBytes: meta.Size,
			checksum:  crc32.Checksum(header, castagnoli),
			onDamage:  func(err error) error { return err },
		}
	}
	if _, err := io.Copy(io.Discard, newReader()); err != nil {
		return nil, nil, err
	}
	return meta, newReader(), nil
}

func readSnapshotHeader(f *io.SectionReader, id string) ([]byte, error) {
	prefix := make([]byte, snapshotPrefixBytes)
	if _, err := f.ReadAt(prefix, 0); err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	if err := checkPreamble(prefix, snapshotMagic, "snapshot "+id); err != nil {
		return nil, err
	}
	metaBytes := int64(order.Uint32(prefix[preambleBytes:]))
	if metaBytes > min(maxSnapshotMetaBytes, f.Size()-snapshotPrefixBytes-checksumBytes) {
		return nil, brokenSnapshot(id)
	}
	header := make([]byte, snapshotPrefixBytes+metaBytes)
	_, err := f.ReadAt(header, 0)
	return header, err
}
