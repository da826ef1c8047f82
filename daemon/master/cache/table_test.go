package cache

import (
	"math/rand/v2"
	"slices"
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
	for step := range 20000 {
		c, path := clients[random.IntN(len(clients))], paths[random.IntN(len(paths))]
		switch random.IntN(6) {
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
			waiting[step] = Keys{path, random.IntN(2) == 0}
			notices, waits := table.Invalidate(slices.Values([]Keys{waiting[step]}), now, step)
			for _, notice := range notices {
				notice.Cache.Client.unread = append(notice.Cache.Client.unread, notice.Messages...)
			}
			if !waits {
				goAhead(step)
			}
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
	if len(waiting) > 0 || !table.Empty() {
		t.Fatalf("with no client left, %d changes wait and the table has %d entries", len(waiting), table.entries.Len())
	}
}
