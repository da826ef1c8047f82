package http

import (
	"bytes"
	"strings"
	"testing"

	"chubby/client"
)

func TestUnreadEventsMergeIntoAResync(t *testing.T) {
	w := &watcher{path: "/a", ready: make(chan struct{}, 1)}
	long := "/a/" + strings.Repeat("x", 4000)
	for range 1000 {
		w.push(client.Event{Kind: client.Changed, Path: long})
	}
	w.push(client.Event{Kind: client.Deleted, Path: "/a/last"})
	events := w.take().events
	if len(events) > maxUnsentEvents+2*len(long) || !bytes.HasPrefix(events, []byte("event: resync\n")) || !bytes.Contains(events, []byte("/a/last")) {
		t.Fatalf("%d bytes are kept, which begin %.40q", len(events), events)
	}
}
