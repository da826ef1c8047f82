package relay

import (
	"slices"
	"strings"

	"chubby/internal/wire"
)

// readLists has one copy of each list that governs a subscription, by its names. One rule with 256 readers may
// govern 100,000 watched files, and the master sends it for each.
type readLists map[string]*readList

type readList struct {
	key           string
	readers       *wire.Principals
	subscriptions int
}

// setReaders gives up the subscription's list for nil.
func (sub *subscription) setReaders(readers *wire.Principals) {
	if readers != nil && sub.readers != nil && slices.Equal(readers.Names, sub.readers.Names) {
		return
	}
	lists := sub.all.lists
	if old := sub.list; old != nil {
		if old.subscriptions--; old.subscriptions == 0 {
			delete(lists, old.key)
		}
	}
	if sub.list, sub.readers = nil, nil; readers == nil {
		return
	}
	key := strings.Join(readers.Names, "\x00")
	list := lists[key]
	if list == nil || !slices.Equal(list.readers.Names, readers.Names) {
		list = &readList{key: key, readers: readers}
		lists[key] = list
	}
	list.subscriptions++
	sub.list, sub.readers = list, list.readers
}
