package daemon

import (
	"bytes"
	"io"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/raft"

	"chubby/internal/state"
	"chubby/internal/wire"
)

func founded(t *testing.T) (dir string, settings Settings, id identity) {
	dir, settings = t.TempDir(), DefaultSettings()
	settings.Listen = "127.0.0.1:0"
	_, err := Init(dir, "r1", settings)
	must(t, err)
	id, err = loadIdentity(filepath.Join(dir, memberDir))
	must(t, err)
	return dir, settings, id
}

// drawNumber takes the next number from the counter that also gives the tokens.
func drawNumber(m *state.Machine) uint64 {
	open := &wire.Command{Op: &wire.Command_OpenSession{OpenSession: &wire.OpenSession{Principal: "p"}}}
	return m.Apply(m.Index()+1, 1, &wire.Batch{Term: 1, Commands: []*wire.Command{open}}).Opened[0]
}

func TestARestoreUnderASlowClockRepeatsNoToken(t *testing.T) {
	first := &wire.Member{Id: "1", Name: "r1"}
	old := state.Found(first)
	old.Reincarnate(first, uint64(time.Now().Add(24*time.Hour).UnixMicro()))
	var backup bytes.Buffer
	_, err := old.Snapshot().WriteTo(&backup)
	must(t, err)
	var last uint64
	for range 100 {
		last = drawNumber(old)
	}
	restored, err := reincarnate(&backup, &wire.Member{Id: "2", Name: "r1"})
	must(t, err)
	if next := drawNumber(restored); next <= last {
		t.Errorf("the new cell goes on from %d, and the old one reached %d", next, last)
	}
}

func TestRecoverRefusesANewerLog(t *testing.T) {
	dir, settings, id := founded(t)
	entry, err := (&wire.Batch{Version: wire.BatchVersion + 1}).MarshalVT()
	must(t, err)
	store, err := id.openStore(filepath.Join(dir, memberDir))
	must(t, err)
	must(t, store.StoreLog(&raft.Log{Index: 2, Term: 1, Data: entry}))
	must(t, store.Close())
	if _, err := Recover(dir, settings, io.Discard); err == nil || !strings.Contains(err.Error(), "upgrade") {
		t.Errorf("got %v", err)
	}
	if info, err := Inspect(dir); err != nil || info.Identity != id.Identity {
		t.Errorf("the member became %+v (%v)", info, err)
	}
}

func TestAFounderThatLeavesLoopbackStopsAdvertisingIt(t *testing.T) {
	_, settings, id := founded(t)
	settings.Listen = "0.0.0.0:9"
	got, err := settings.advertised(id.landmarks(t.Context()))
	if err == nil && isLoopback(t.Context(), got) || err != nil && !strings.Contains(err.Error(), "--advertise") {
		t.Errorf("got %q (%v)", got, err)
	}
}
