package cache

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"chubby/internal/wire"
)

// model is a client: what it would serve, and the invalidations that are on their way to it.
type model struct {
	cache  Cache[*model, int]
	has    map[string]bool
	unread []*wire.Invalidate
}

func (m *model) read() (acknowledged uint64) {
	for _, message := range m.unread {
		for _, key := range message.Keys {
			delete(m.has, key)
		}
		acknowledged = message.Number
	}
	m.unread = nil
	return acknowledged
}

func TestChangeGoesAheadJustWhenNoClientCanServeWhatItAlters(t *testing.T) {
	random, now, paths := rand.New(rand.NewPCG(1, 1)), time.Now(), []string{"/a", "/a/b", "/a/b/c", "/ab", "/b"}
	var table Table[*model, int]
	clients := make([]*model, 3)
	for i := range clients {
		clients[i] = &model{has: map[string]bool{}}
		clients[i].cache.Client = clients[i]
	}
	waiting := map[int]Keys{}
	goAhead := func(changes ...int) {
		for _, change := range changes {
			keys, ok := waiting[change]
			if delete(waiting, change); !ok {
				t.Fatalf("change %d went ahead twice", change)
			}
			for _, c := range clients {
				if now.Before(c.cache.LeaseEnd()) && slices.ContainsFunc(paths, func(p string) bool { return c.has[p] && keys.Include(p, p) }) {
					t.Fatalf("%v went ahead, and a client has %v", keys, c.has)
				}
			}
		}
	}
	carryOut := func(notices []Notice[*model, int], ready []int) {
		for _, notice := range notices {
			notice.Cache.Client.unread = append(notice.Cache.Client.unread, notice.Messages...)
		}
		goAhead(ready...)
	}
	var filler Cache[*model, int] // has so many keys that some changes take several slices
	filler.Client = &model{}
	for step := range 20000 {
		if step%200 == 0 {
			for i := range 2 * sliceWork {
				table.Remember(&filler, fmt.Sprint("/a/a", i))
			}
		}
		c, path := clients[random.IntN(len(clients))], paths[random.IntN(len(paths))]
		switch random.IntN(7) {
		case 0, 1:
			pending := false
			for _, keys := range waiting {
				pending = pending || keys.Include(path, path)
			}
			// A lease and an answer reach the client after all that was sent before them.
			goAhead(table.Acknowledge(&c.cache, c.read())...)
			c.cache.ExtendLease(now.Add(time.Second))
			c.has[path] = c.has[path] || !pending && table.Remember(&c.cache, path)
		case 2, 3:
			waiting[step] = Keys{Key: path, Subtree: random.IntN(2) == 0}
			carryOut(table.Invalidate(slices.Values([]Keys{waiting[step]}), now, step))
		case 6:
			carryOut(table.Work(now))
		case 4:
			now = now.Add(300 * time.Millisecond)
		case 5:
			c.has, c.unread = map[string]bool{}, nil
			goAhead(table.Drop(&c.cache)...)
		}
	}
	for _, c := range clients {
		clear(c.has)
		goAhead(table.Drop(&c.cache)...)
	}
	for table.Forget(&filler); table.Busy(); {
		carryOut(table.Work(now))
	}
	if len(waiting) > 0 || !table.Empty() || table.keyBytes != 0 {
		t.Fatalf("with no client left, %d changes wait and the table has %d entries", len(waiting), table.entries.Len())
	}
}

// fill gives each of some caches the same keys under /a/b/c.
func fill(table *Table[int, int], caches, keys int, until time.Time) (all []*Cache[int, int]) {
	for i := range caches {
		c := &Cache[int, int]{Client: i}
		c.ExtendLease(until)
		for key := range keys {
			table.Remember(c, fmt.Sprint("/a/b/c/", key))
		}
		all = append(all, c)
	}
	return all
}

func TestALargeInvalidationComesInSlicesAndNamesEachKeyOnce(t *testing.T) {
	var table Table[int, int]
	now := time.Now()
	caches := fill(&table, 20, 5000, now.Add(time.Second))
	nested := []Keys{{Key: "/a/b/c", Subtree: true}, {Key: "/a/b", Subtree: true}, {Key: "/a", Subtree: true}}
	total, calls := 0, 0
	for notices, ready := table.Invalidate(slices.Values(nested), now, 7); ; notices, ready = table.Work(now) {
		keys := 0
		for _, notice := range notices {
			for _, message := range notice.Messages {
				keys += len(message.Keys)
			}
		}
		if total, calls = total+keys, calls+1; keys > sliceWork+len(caches) || ready != nil {
			t.Fatalf("one call named %d keys, and let %v through", keys, ready)
		}
		if !table.Busy() {
			break
		}
	}
	if total != 20*5000 || calls > 21*5000/sliceWork+1 {
		t.Errorf("%d calls named %d keys", calls, total)
	}
	for i, c := range caches {
		if ready := table.Drop(c); (ready != nil) != (i == len(caches)-1) {
			t.Fatalf("after %d caches, %v went ahead", i+1, ready)
		}
	}
}

func TestASweepsFileAndListingAreInvalidatedAtOnce(t *testing.T) {
	var table Table[int, int]
	for i := range 2 * sliceWork {
		c := &Cache[int, int]{Client: i}
		table.Remember(c, wire.NodeKey("/d/f"))
		table.Remember(c, wire.ListKey("/d"))
	}
	notices, _ := table.Invalidate(Altered(&wire.Step{Kind: wire.Step_DELETE, Path: "/d/f"}, nil), time.Now(), 0)
	if len(notices) != 2*sliceWork || slices.ContainsFunc(notices, func(n Notice[int, int]) bool { return len(n.Messages[0].Keys) != 2 }) {
		t.Errorf("%d caches were told, and not all of both keys", len(notices))
	}
}

func TestAFullTableStillServesAModestCache(t *testing.T) {
	var table Table[int, int]
	long, hog := "/"+strings.Repeat("x", 4000), (*Cache[int, int])(nil)
	for range 3 {
		hog = &Cache[int, int]{}
		for i := 0; table.Remember(hog, fmt.Sprint(long, i)); i++ {
		}
	}
	if hog.contents.keyBytes > 2*modestBytes || !table.Remember(&Cache[int, int]{}, "/config") {
		t.Errorf("the table has %d bytes of keys, and its last cache %d", table.keyBytes, hog.contents.keyBytes)
	}
}
