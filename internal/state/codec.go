package state

import (
	"encoding/binary"

	"chubby/internal/wire"
)

// maxFieldBytes bounds one field of a snapshot. The largest is a full roster.
const maxFieldBytes = 1 << 29

// encoder writes numbers as varints, and all else as a length and bytes.
type encoder struct {
	*blockWriter
	pending []byte
	version uint32
	acls    map[*ACL]int   // by their numbers, once they have been spelled out
	authors map[string]int // likewise
}

func (e *encoder) number(n uint64) { e.pending = binary.AppendUvarint(e.pending, n) }

func (e *encoder) count(n int) { e.number(uint64(n)) }

func (e *encoder) flag(set bool) {
	if set {
		e.number(1)
	} else {
		e.number(0)
	}
}

func (e *encoder) bytes(b []byte) {
	e.count(len(b))
	e.pending = append(e.pending, b...)
	e.spill()
}

func (e *encoder) text(s string) {
	e.count(len(s))
	e.pending = append(e.pending, s...)
	e.spill()
}

func (e *encoder) message(m wire.Message) { e.bytes(marshal(m)) }

// spill writes the whole blocks among what is pending.
func (e *encoder) spill() {
	if len(e.pending) < blockBytes {
		return
	}
	rest := e.pending
	for ; len(rest) >= blockBytes; rest = rest[blockBytes:] {
		e.block(rest[:blockBytes])
	}
	e.pending = append(e.pending[:0], rest...)
}

func (e *encoder) close() {
	e.spill()
	if len(e.pending) > 0 {
		e.block(e.pending)
	}
	e.block(nil)
}

func marshal(m wire.Message) []byte {
	b := make([]byte, m.SizeVT())
	if _, err := m.MarshalToSizedBufferVT(b); err != nil {
		panic(err) // only a message that changes meanwhile can fail
	}
	return b
}

// decoder reads what an encoder wrote. After its first error it returns zeros.
type decoder struct {
	blocks *blockReader
	unread []byte
	err    error
}

// require records damage unless ok, and reports whether all is still well.
func (d *decoder) require(ok bool, cause string) bool {
	if !ok && d.err == nil {
		d.err = d.blocks.damaged(cause)
	}
	return d.err == nil
}

func (d *decoder) refill() bool {
	if len(d.unread) == 0 && d.err == nil {
		d.unread, d.err = d.blocks.next()
	}
	return d.require(len(d.unread) > 0, "its contents end early")
}

func (d *decoder) number() uint64 {
	var n uint64
	for shift := 0; d.require(shift < 64, "a number is too long") && d.refill(); shift += 7 {
		b := d.unread[0]
		d.unread = d.unread[1:]
		if n |= uint64(b&0x7f) << shift; b < 0x80 {
			return n
		}
	}
	return 0
}

// upTo reads a number that cannot be above limit.
func (d *decoder) upTo(limit uint64) uint64 {
	if n := d.number(); d.require(n <= limit, "a number is out of range") {
		return n
	}
	return 0
}

func (d *decoder) flag() bool { return d.upTo(1) == 1 }

// each reads a count, and yields that many times or until an error.
func (d *decoder) each(yield func() bool) {
	for n := d.number(); n > 0 && d.err == nil && yield(); {
		n--
	}
}

func (d *decoder) bytes(limit uint64) []byte {
	size := int(d.upTo(limit))
	b := make([]byte, 0, min(size, wire.MaxFileBytes)) // more only as it really arrives
	for len(b) < size && d.refill() {
		n := min(size-len(b), len(d.unread))
		b, d.unread = append(b, d.unread[:n]...), d.unread[n:]
	}
	return b
}

func (d *decoder) text(limit uint64) string { return string(d.bytes(limit)) }

func (d *decoder) message(m interface{ UnmarshalVT([]byte) error }) {
	d.require(m.UnmarshalVT(d.bytes(maxFieldBytes)) == nil, "a record cannot be decoded")
}

func (d *decoder) close() error {
	if d.require(len(d.unread) == 0, "it goes on past its end") {
		return d.blocks.end()
	}
	return d.err
}
