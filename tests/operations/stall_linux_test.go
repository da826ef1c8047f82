package operations

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"chubby/client"
	"chubby/tests/cell"
)

const stallLease = 4 * time.Second

func TestStalledMasterExpiresNobodyAndServesNothingStale(t *testing.T) {
	t.Parallel()
	t.Run("its process", func(t *testing.T) {
		t.Parallel()
		testStall(t, cell.Start(t, cell.Options{}), (*cell.Member).Pause, (*cell.Member).Resume)
	})
	t.Run("only its disk", func(t *testing.T) {
		t.Parallel()
		binary, c := buildWithStallingDisk(t), cell.Start(t, cell.Options{})
		for _, m := range c.Members {
			m.Binary = binary
			m.Restart()
		}
		c.WaitReady()
		mark := func(m *cell.Member) string { return filepath.Join(m.Dir, "member/raft/log/journal.stall") }
		testStall(t, c,
			func(m *cell.Member) { cell.OK(t, os.WriteFile(mark(m), nil, 0o600)) },
			func(m *cell.Member) {
				_, err := os.Stat(mark(m) + "ed")
				cell.OK(t, err)
				cell.OK(t, os.Remove(mark(m)))
			})
	})
}

func testStall(t *testing.T, c *cell.Cell, stall, resume func(*cell.Member)) {
	old, ctx := c.Master(), cell.Context(t)
	live := []*client.Session{c.Connect(client.Options{Lease: stallLease}), c.Followers()[0].Connect(client.Options{Lease: stallLease})}
	holds := []*client.Hold{cell.Lock(t, live[0], "/a", exclusive), cell.Lock(t, live[1], "/b", exclusive)}
	writer := c.Connect(long)
	given := cell.Lock(t, writer, "/given", exclusive)
	cell.Write(t, writer, "/f", "old")
	beside := []*client.Session{old.Connect(long), old.Connect(client.Options{Lease: long.Lease, NoCache: true})}
	for _, s := range beside {
		cell.Reads(t, s, "/f", "old")
	}

	stalled := time.Now()
	stall(old)
	cell.Write(t, writer, "/f", "new")
	cell.OK(t, given.Release(ctx))
	var reads []func() ([]byte, error)
	for _, s := range beside {
		reads = append(reads, cell.Background(func() ([]byte, error) { data, _, err := s.Read(ctx, "/f"); return data, err }))
	}
	check := cell.Background(func() (uint64, error) { return beside[0].Check(ctx, given.Sequencer(), client.CheckOptions{}) })
	time.Sleep(time.Until(stalled.Add(stallLease + time.Second))) // past every deadline that the old master knows
	resume(old)

	for _, read := range reads {
		data, err := read()
		cell.Expect(t, err == nil && string(data) == "new", "beside the old master, the file reads %q: %v", data, err)
	}
	_, err := check()
	cell.Fails(t, err, client.ErrStaleSequencer)
	c.WaitReady()
	cell.Write(t, beside[0], "/f", "after")
	for i, hold := range holds {
		cell.Stands(t, live[i], hold)
	}
}

// buildWithStallingDisk builds a daemon whose journal does not sync while there is a file
// journal.stall beside it, and which then leaves a file journal.stalled.
func buildWithStallingDisk(t *testing.T) string {
	const sync = "func (f directFile) Sync() error {\n"
	const wait = `for _, err := os.Stat(f.Name() + ".stall"); err == nil; _, err = os.Stat(f.Name() + ".stall") {
		os.WriteFile(f.Name()+".stalled", nil, 0o600)
		syscall.Nanosleep(&syscall.Timespec{Nsec: 10e6}, nil)
	}
`
	source, err := filepath.Abs("../../raftstore/files_linux.go")
	cell.OK(t, err)
	text, err := os.ReadFile(source)
	cell.OK(t, err)
	cell.Expect(t, strings.Contains(string(text), sync), "%s no longer has %q", source, sync)
	dir := t.TempDir()
	patched, overlay, binary := filepath.Join(dir, "files.go"), filepath.Join(dir, "overlay.json"), filepath.Join(dir, "chubby")
	replace, err := json.Marshal(map[string]any{"Replace": map[string]string{source: patched}})
	cell.OK(t, err)
	cell.OK(t, os.WriteFile(patched, []byte(strings.Replace(string(text), sync, sync+wait, 1)), 0o600))
	cell.OK(t, os.WriteFile(overlay, replace, 0o600))
	output, err := exec.Command("go", "build", "-buildvcs=false", "-ldflags=-s -w", "-overlay", overlay, "-o", binary, "chubby/cmd/chubby").CombinedOutput()
	cell.Expect(t, err == nil, "go build: %v\n%s", err, output)
	return binary
}
