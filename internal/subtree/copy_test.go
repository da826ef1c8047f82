package subtree

import (
	"bytes"
	"fmt"
	"testing"

	"chubby/internal/wire"
)

var everyone = &wire.Principals{Names: []string{"*"}}

func sample(files, size int) *Tree {
	t := emptyTree("/t")
	for i := range files {
		n := &Node{Path: fmt.Sprintf("/t/%06d", i), Data: bytes.Repeat([]byte{byte(i)}, size), Readers: everyone}
		n.Stat = Stat{Instance: 5, Generation: 7, ACLGeneration: 6, Owner: 3, ModifiedUnixMs: 1e12, ModifiedBy: fmt.Sprint("user", i/2), Checksum: 1 << 31}
		t.nodes.Set(n.Path, n)
	}
	t.revision = 1
	return t
}

func newFeed() *Feed {
	return &Feed{WithLists: true, Pins: &Pins{}, MayRead: func(*wire.Principals) bool { return true }}
}

func TestFilesOfEverySizeArriveWhole(t *testing.T) {
	for _, size := range []int{0, 1, wire.SmallBytes - 1, wire.SmallBytes, wire.MaxFileBytes} {
		from, feed, c := sample(5, size), newFeed(), NewCopy("/t")
		for feed.Due(from.revision) {
			if _, _, err := c.Take(feed.Next(from, 20<<10)); err != nil {
				t.Fatal(err)
			}
		}
		for path, want := range from.nodes.Scan {
			if got, _ := c.Tree.Get(path); got.Stat != want.Stat || !bytes.Equal(got.Data, want.Data) || !sameReaders(&got, want) {
				t.Errorf("%s of %d bytes has come as %+v with %d", path, size, got.Stat, len(got.Data))
			}
		}
	}
}

func FuzzDamagedPageLeavesTheCopyAlone(f *testing.F) {
	good := newFeed().Next(sample(3, 4), 1000).Tree.Records
	for i := range good {
		f.Add(good[:i])
	}
	f.Fuzz(func(t *testing.T, records []byte) {
		c := NewCopy("/t")
		page := &wire.TreePage{First: true, Last: true, Revision: 1, Records: records, Lists: []*wire.Principals{everyone}}
		if _, _, err := c.Take(&wire.Answer{Tree: page}); err != nil && (c.Tree.Len() > 0 || c.Tree.Revision() != 0) {
			t.Fatalf("the copy has %d nodes after %v", c.Tree.Len(), err)
		}
	})
}
