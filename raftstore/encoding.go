package raftstore

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"maps"
	"slices"
	"time"

	"github.com/hashicorp/raft"
)

const (
	formatVersion = 1

	checksumBytes    = 4
	lengthBytes      = 4
	preambleBytes    = 8 + 4 + checksumBytes
	entryHeaderBytes = 8 + 8 + 8 + 1 + lengthBytes
)

var (
	order      = binary.BigEndian
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
)

// appendChecksum appends the checksum of b[from:] to b.
func appendChecksum(b []byte, from int) []byte {
	return order.AppendUint32(b, crc32.Checksum(b[from:], castagnoli))
}

// verifyChecksum returns b without its checksum, and whether that was right.
func verifyChecksum(b []byte) ([]byte, bool) {
	n := len(b) - checksumBytes
	if n < 0 || crc32.Checksum(b[:n], castagnoli) != order.Uint32(b[n:]) {
		return nil, false
	}
	return b[:n], true
}

// preamble starts a file. Its layout is the same in every format version, and its
// checksum tells a newer version from a damaged one.
func preamble(magic string) []byte {
	return appendChecksum(order.AppendUint32([]byte(magic), formatVersion), 0)
}

func checkPreamble(b []byte, magic, file string) error {
	body, ok := verifyChecksum(b[:min(len(b), preambleBytes)])
	if !ok || len(b) < preambleBytes || string(body[:len(magic)]) != magic {
		return damaged("%s has a bad header", file)
	}
	if v := order.Uint32(body[len(magic):]); v != formatVersion {
		return fmt.Errorf("%w: %s has version %d and this program reads version %d; upgrade chubby",
			ErrVersion, file, v, formatVersion)
	}
	return nil
}

// A decoder consumes fields. One that runs out of bytes yields zeros and turns bad.
type decoder struct {
	rest []byte
	bad  bool
}

func (d *decoder) take(n uint64) []byte {
	if n > uint64(len(d.rest)) {
		d.rest, d.bad = nil, true
		return nil
	}
	b := d.rest[:n:n]
	d.rest = d.rest[n:]
	return b
}

func (d *decoder) number(widthBytes uint64) (n uint64) {
	for _, b := range d.take(widthBytes) {
		n = n<<8 | uint64(b)
	}
	return n
}

func (d *decoder) field() []byte { return d.take(d.number(lengthBytes)) }

func appendField[T string | []byte](b []byte, field T) []byte {
	return append(order.AppendUint32(b, uint32(len(field))), field...)
}

// values holds the pairs of a raft.StableStore.
type values map[string][]byte

func (v values) appendTo(b []byte) []byte {
	for _, key := range slices.Sorted(maps.Keys(v)) {
		b = appendField(appendField(b, key), v[key])
	}
	return b
}

// values consumes all that is left.
func (d *decoder) values() values {
	v := values{}
	for len(d.rest) > 0 {
		key := string(d.field())
		v[key] = slices.Clone(d.field())
	}
	return v
}

// A record is a log entry with its checksum. The journal, memory and the database hold the same
// bytes, so an entry is encoded once. Records are never modified.
type record []byte

func recordBytes(l *raft.Log) int {
	return entryHeaderBytes + len(l.Extensions) + len(l.Data) + checksumBytes
}

func appendRecord(b []byte, l *raft.Log) []byte {
	var appendedNanos int64
	if !l.AppendedAt.IsZero() {
		appendedNanos = l.AppendedAt.UnixNano()
	}
	start := len(b)
	b = order.AppendUint64(b, l.Index)
	b = order.AppendUint64(b, l.Term)
	b = order.AppendUint64(b, uint64(appendedNanos))
	b = append(b, byte(l.Type))
	b = appendField(b, l.Extensions)
	return appendChecksum(append(b, l.Data...), start)
}

func (r record) wellFormed() bool {
	spare := len(r) - entryHeaderBytes - checksumBytes
	return spare >= 0 && uint64(order.Uint32(r[entryHeaderBytes-lengthBytes:])) <= uint64(spare)
}

func (r record) index() uint64 { return order.Uint64(r) }

// check returns an error unless r is the intact entry of that index.
func (r record) check(index uint64) error {
	if _, ok := verifyChecksum(r); !ok || !r.wellFormed() || r.index() != index {
		return damaged("log entry %d in %s is missing or fails its checksum", index, databaseName)
	}
	return nil
}

// decode fills l, which then shares r's memory.
func (r record) decode(l *raft.Log) {
	d := decoder{rest: r[:len(r)-checksumBytes]}
	*l = raft.Log{Index: d.number(8), Term: d.number(8)}
	if nanos := d.number(8); nanos != 0 {
		l.AppendedAt = time.Unix(0, int64(nanos))
	}
	l.Type = raft.LogType(d.number(1))
	if extensions := d.field(); len(extensions) > 0 {
		l.Extensions = extensions
	}
	if len(d.rest) > 0 {
		l.Data = slices.Clip(d.rest)
	}
}
