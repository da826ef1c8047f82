package history

import (
	"encoding/binary"
	"strings"

	"chubby/internal/wire"
)

const (
	maxWordBytes   = 2 * wire.MaxNameBytes // of a principal, a host or an action
	maxDetailBytes = 1 << 10
	lengthBytes    = 2
	// numbersBytes is the most that a record has besides its texts: seven numbers, and five lengths.
	numbersBytes   = 7*binary.MaxVarintLen64 + 5*lengthBytes
	maxRecordBytes = numbersBytes + 2*maxWordBytes + wire.MaxPathBytes + maxDetailBytes
)

// Record is wire.HistoryRecord in a form that costs no allocation.
type Record struct {
	Number     uint64
	UnixMs     int64
	Action     string
	Principal  string
	Host       string
	PID        uint32
	Session    uint64
	Path       string
	Token      uint64
	Generation uint64
	LastedMs   uint64
	Detail     string
}

func (r *Record) shorten() {
	cut(&r.Action, maxWordBytes)
	cut(&r.Principal, maxWordBytes+2)
	cut(&r.Host, maxWordBytes)
	cut(&r.Path, wire.MaxPathBytes)
	cut(&r.Detail, maxDetailBytes)
}

func cut(text *string, limit int) {
	if len(*text) > limit {
		*text = strings.ToValidUTF8((*text)[:limit-len("...")], "") + "..."
	}
}

func (r *Record) mostBytes() int {
	return numbersBytes + len(r.Action) + len(r.Host) + len(r.Path) + len(r.Detail)
}

// chunk is records in rising order, each after its length. The principal is the share's. Bytes that have been
// written never change, so a copy of a chunk may be read while the original grows.
type chunk struct {
	data        []byte
	first, last uint64 // numbers
	baseMs      int64  // the time of the first
	latestMs    int64  // not always that of the last, since masters' clocks differ
}

func (c *chunk) costBytes() int { return chunkOverheadBytes + max(chunkBytes, len(c.data)) }

func (c *chunk) add(r *Record) {
	start := len(c.data)
	b := binary.AppendUvarint(append(c.data, 0, 0), r.Number-c.first)
	b = binary.AppendVarint(b, r.UnixMs-c.baseMs)
	b = binary.AppendUvarint(b, uint64(r.PID))
	b = binary.AppendUvarint(b, r.Session)
	b = binary.AppendUvarint(b, r.Token)
	b = binary.AppendUvarint(b, r.Generation)
	b = binary.AppendUvarint(b, r.LastedMs)
	b = appendText(appendText(appendText(appendText(b, r.Action), r.Host), r.Path), r.Detail)
	binary.BigEndian.PutUint16(b[start:], uint16(len(b)-start-lengthBytes))
	c.data, c.last, c.latestMs = b, r.Number, max(c.latestMs, r.UnixMs)
}

func appendText(b []byte, text string) []byte {
	return append(binary.AppendUvarint(b, uint64(len(text))), text...)
}

// each yields the records' numbers and bytes. It stops at one that runs past the end.
func (c *chunk) each(yield func(number uint64, encoded []byte) bool) {
	for rest := c.data; len(rest) >= lengthBytes; {
		end := lengthBytes + int(binary.BigEndian.Uint16(rest))
		if end > len(rest) {
			return
		}
		offset, _ := binary.Uvarint(rest[lengthBytes:end])
		if !yield(c.first+offset, rest[lengthBytes:end]) {
			return
		}
		rest = rest[end:]
	}
}

// decode gives zeros for what is missing.
func (c *chunk) decode(principal string, encoded []byte) *wire.HistoryRecord {
	number := func() uint64 {
		value, n := binary.Uvarint(encoded)
		encoded = encoded[max(n, 0):]
		return value
	}
	text := func() string {
		size := number()
		size = min(size, uint64(len(encoded)))
		value := string(encoded[:size])
		encoded = encoded[size:]
		return value
	}
	r := &wire.HistoryRecord{Number: c.first + number(), Principal: principal}
	ms, n := binary.Varint(encoded)
	r.UnixMs, encoded = c.baseMs+ms, encoded[max(n, 0):]
	r.Pid, r.Session, r.Token, r.Generation, r.LastedMs = uint32(number()), number(), number(), number(), number()
	r.Action, r.Host, r.Path, r.Detail = text(), text(), text(), text()
	return r
}
