package subtree

import (
	"container/list"

	"chubby/internal/wire"
)

// Pins bounds the memory that updates keep alive while they wait for their receivers. The zero value is empty.
//
// An update's source shares its nodes with the present tree, so it costs only what has since been overwritten or
// deleted. For all of them together, that is no more than the sum of their sizes, and no more than the tree has
// discarded since the oldest began. While both figures are past the limit, the oldest update is given up, and
// starts again when its receiver has caught up.
type Pins struct {
	feeds     list.List // of *Feed, oldest first
	bytes     int
	discarded uint64
}

// Advance takes the bytes that the tree has discarded in all.
func (p *Pins) Advance(discarded uint64) {
	p.discarded = discarded
	for p.bytes > wire.MaxPinnedBytes {
		oldest := p.feeds.Front().Value.(*Feed)
		if p.discarded-oldest.update.discarded <= wire.MaxPinnedBytes {
			return
		}
		oldest.Close()
	}
}

func (p *Pins) add(f *Feed) {
	f.update.pin, f.update.discarded = p.feeds.PushBack(f), p.discarded
	p.bytes += f.update.source.Bytes()
}

func (p *Pins) remove(u *update) {
	if u.pin != nil {
		p.feeds.Remove(u.pin)
		p.bytes -= u.source.Bytes()
	}
}
