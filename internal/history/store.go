package history

import (
	"math"
	"slices"

	"chubby/internal/wire"
)

// Capture returns a copy to Save, on any goroutine, while the history goes on. It copies no records.
func (l *Log) Capture() Log {
	captured := Log{newest: l.newest}
	for i := range l.classes {
		c, shares := &captured.classes[i], make([]share, len(l.classes[i].shares))
		c.dropped = l.classes[i].dropped
		for j, s := range l.classes[i].shares {
			shares[j] = *s
			shares[j].chunks = slices.Clone(s.chunks)
			c.shares = append(c.shares, &shares[j])
		}
	}
	return captured
}

// Save writes the history as numbers and strings of bytes. Equal histories give equal ones.
func (l *Log) Save(number func(uint64), bytes func([]byte)) {
	number(l.newest)
	for i := range l.classes {
		c := &l.classes[i]
		number(c.dropped.Number)
		number(uint64(c.dropped.UnixMs))
		number(uint64(len(c.shares)))
		for _, s := range c.shares {
			bytes([]byte(s.principal))
			bytes([]byte(s.area))
			number(s.dropped.Number)
			number(uint64(s.dropped.UnixMs))
			number(uint64(len(s.chunks)))
			for _, chunk := range s.chunks {
				number(chunk.first)
				number(uint64(chunk.baseMs))
				number(uint64(chunk.latestMs))
				bytes(chunk.data)
			}
		}
	}
}

// Load reads what Save wrote, and reports whether it is sound. The functions are given the most that they may return.
func Load(number func(limit uint64) uint64, bytes func(limit uint64) []byte) (l Log, ok bool) {
	time := func() int64 { return int64(number(math.MaxUint64)) }
	l.newest = number(math.MaxInt64)
	for i := range l.classes {
		c, mostChunks := &l.classes[i], uint64(budgetBytes[i]/chunkBytes)
		c.dropped = Horizon{number(l.newest), time()}
		for range number(mostChunks) {
			key := shareKey{string(bytes(wire.MaxPathBytes)), string(bytes(wire.MaxPathBytes))}
			if c.byKey[key] != nil {
				return Log{}, false
			}
			s, last := c.addShare(key), uint64(0)
			s.dropped = Horizon{number(l.newest), time()}
			for range number(mostChunks) {
				next := chunk{first: number(l.newest), baseMs: time(), latestMs: time(), data: bytes(maxRecordBytes)}
				if !next.findLast(last, l.newest) {
					return Log{}, false
				}
				c.addChunk(s, next)
				last = next.last
			}
			if len(s.chunks) == 0 || c.bytes > budgetBytes[i] {
				return Log{}, false
			}
		}
	}
	return l, true
}

// findLast completes a chunk that was read, and reports whether it is whole records that rise within the bounds.
func (c *chunk) findLast(above, upTo uint64) bool {
	size := 0
	c.last = above
	for number, encoded := range c.each {
		if number <= c.last || number > upTo || size == 0 && number != c.first {
			return false
		}
		c.last, size = number, size+lengthBytes+len(encoded)
	}
	return size > 0 && size == len(c.data)
}
