package watch

import (
	"slices"
	"sort"
	"strings"

	"chubby/internal/wire"
)

// This file finds the changes that a returning watch may have missed.
//
// After a fail-over 100,000 watches may each have missed 16,000 changes, nearly all of other paths. To look through
// those for each watch would take the master ten seconds, with KeepAlives queued behind. But to keep an index would
// cost every write. So the history is sorted only once the looking has cost about as much as that does.

const (
	scansPerSort = 64
	fewChanges   = 64 // are quicker to look through than to search
)

// pathIndex has places in History.changes: all of those that it had when it was sorted.
type pathIndex struct {
	byPath  []int32
	resyncs map[string][]int32 // by path, those that concern all below it
	scanned int                // changes that were not in it, and have been looked through since
}

// about returns, in their order, changes after a log index. They include all that a watch on the path could cover.
func (h *History) about(path string, after uint64) []Change {
	first := sort.Search(len(h.changes), func(i int) bool { return h.changes[i].Index > after })
	all, index := h.changes[first:], &h.index
	if len(all) <= fewChanges {
		return all
	}
	if index.scanned += len(h.changes) - max(first, len(index.byPath)); index.scanned > scansPerSort*len(h.changes) {
		h.sort()
	}
	if first >= len(index.byPath) || path == "/" {
		return all
	}
	at, under := h.between(path, path+"\x00"), h.between(path+"/", path+string('/'+1))
	if len(at)+len(under) > len(all)/8 {
		return all
	}
	places := slices.Concat(at, under)
	for above := path; len(index.resyncs) > 0 && above != "/"; {
		above = wire.Parent(above)
		places = append(places, index.resyncs[above]...)
	}
	slices.Sort(places)
	var found []Change
	for _, place := range places {
		if int(place) >= first {
			found = append(found, h.changes[place])
		}
	}
	for i := len(index.byPath); i < len(h.changes); i++ {
		if c := &h.changes[i]; wire.Within(c.Path, path) || c.concernsAllBelow() {
			found = append(found, *c)
		}
	}
	return found
}

// between returns the places of the changes from one path up to another, which is left out.
func (h *History) between(from, until string) []int32 {
	places := h.index.byPath
	find := func(path string) int {
		return sort.Search(len(places), func(i int) bool { return h.changes[places[i]].Path >= path })
	}
	return places[find(from):find(until)]
}

func (h *History) sort() {
	h.index = pathIndex{byPath: make([]int32, len(h.changes)), resyncs: map[string][]int32{}}
	for i := range h.changes {
		h.index.byPath[i] = int32(i)
		if c := &h.changes[i]; c.concernsAllBelow() {
			h.index.resyncs[c.Path] = append(h.index.resyncs[c.Path], int32(i))
		}
	}
	slices.SortFunc(h.index.byPath, func(a, b int32) int { return strings.Compare(h.changes[a].Path, h.changes[b].Path) })
}
