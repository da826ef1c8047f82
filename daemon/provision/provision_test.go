package provision

import (
	"bytes"
	"io"
	"log/slog"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/raft"

	"chubby/daemon/advertise"
	"chubby/daemon/config"
	"chubby/daemon/datadir"
	"chubby/internal/state"
	"chubby/internal/wire"
)

func founded(t *testing.T) (dir string, settings config.Settings, id datadir.Identity) {
	dir, settings = t.TempDir(), config.Default()
	settings.Listen = "127.0.0.1:0"
	_, err := Init(dir, "r1", settings)
	must(t, err)
	id, err = memberIn(dir).LoadIdentity()
	must(t, err)
	return dir, settings, id
}

func TestARestoreRepeatsNoNumberWhateverTheClock(t *testing.T) {
	const used = leap - 1 // by the old cell, after its backup
	counter := uint64(time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC).UnixMicro())
	for _, ahead := range []int64{-1 << 50, -3 * leap, -2 * leap, -1, 0, 1, 500, used / 2, used, 4 * leap, 1 << 50} {
		if floor := counterFloor(counter, time.UnixMicro(int64(counter)+ahead)); floor < counter+used || floor >= 1<<53 {
			t.Errorf("with the clock %d µs above the backup's counter, the new cell goes on from %d above it", ahead, int64(floor-counter))
		}
	}
}

// A cell uses at most 100,000 numbers a second.
func TestTwoRestoresOfOneBackupDoNotMeet(t *testing.T) {
	backup := time.Now()
	for since := time.Second; since < 1000*time.Hour; since *= 2 {
		first, second := counterFloor(uint64(backup.UnixMicro()), backup.Add(since)), counterFloor(uint64(backup.UnixMicro()), backup.Add(since+time.Minute))
		if second <= first+60*100_000 {
			t.Errorf("%v after the backup, two restores a minute apart begin only %d numbers apart", since, int64(second-first))
		}
	}
}

func TestARestoreGoesOnAboveTheMemberThatItReplaces(t *testing.T) {
	first := &wire.Member{Id: "1", Name: "r1"}
	backupAt := func(counter uint64) io.Reader {
		m, backup := state.Found(first), new(bytes.Buffer)
		m.Reincarnate(first, counter)
		_, err := m.Snapshot().WriteTo(backup)
		must(t, err)
		return backup
	}
	dir, settings, _ := founded(t)
	high := uint64(time.Now().Add(1000 * time.Hour).UnixMicro())
	for _, counter := range []uint64{high, 1} {
		_, err := Restore(dir, backupAt(counter), RestoreOptions{Settings: settings})
		must(t, err)
	}
	id, err := memberIn(dir).LoadIdentity()
	must(t, err)
	server, err := replay(memberIn(dir), id.Self())
	must(t, err)
	if counter := server.Stats().Counter; counter <= high+slowClockLeap {
		t.Errorf("the last cell goes on from %d, and the one before it began at %d", counter, high+slowClockLeap)
	}
}

func TestRecoverRefusesANewerLog(t *testing.T) {
	dir, settings, id := founded(t)
	entry, err := (&wire.Batch{Version: wire.NewestCellVersion + 1}).MarshalVT()
	must(t, err)
	store, err := memberIn(dir).OpenStore(id.Self().ID)
	must(t, err)
	must(t, store.StoreLog(&raft.Log{Index: 2, Term: 1, Data: entry}))
	must(t, store.Close())
	if _, err := Recover(dir, RestoreOptions{Settings: settings}, io.Discard); err == nil || !strings.Contains(err.Error(), "upgrade") {
		t.Errorf("got %v", err)
	}
	if info, err := datadir.Inspect(dir); err != nil || info.Identity != id.Self() {
		t.Errorf("the member became %+v (%v)", info, err)
	}
}

func TestAFounderThatLeavesLoopbackStopsAdvertisingIt(t *testing.T) {
	_, settings, id := founded(t)
	settings.Listen = "0.0.0.0:9"
	got, err := advertise.Await(t.Context(), settings, id, slog.New(slog.DiscardHandler))
	if err == nil && advertise.IsLoopback(t.Context(), got) || err != nil && !strings.Contains(err.Error(), "--advertise") {
		t.Errorf("got %q (%v)", got, err)
	}
}

func memberIn(dir string) datadir.MemberDir { return datadir.MemberDir(filepath.Join(dir, "member")) }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
