package diagnosis

import (
	"crypto/sha256"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"chubby/tests/cell"
)

type inspection struct {
	Log struct {
		Term  uint64 `json:"last_term"`
		Index uint64 `json:"last_index"`
	}
	State struct {
		Nodes    int
		Time     time.Time
		Replicas []string
	}
}

// fingerprint has the time and the contents of everything in a folder.
func fingerprint(t *testing.T, dir string) map[string]string {
	all := map[string]string{}
	cell.OK(t, filepath.Walk(dir, func(path string, info fs.FileInfo, err error) error {
		var data []byte
		if err == nil && info.Mode().IsRegular() {
			data, err = os.ReadFile(path)
		}
		if err == nil {
			all[path] = fmt.Sprint(info.ModTime(), sha256.Sum256(data))
		}
		return err
	}))
	return all
}

func TestInspectFindsTheBestSurvivorAndChangesNothing(t *testing.T) {
	t.Parallel()
	c := cell.Start(t, cell.Options{Agents: 1})
	c.MustRun("put", "/early", "x")
	behind := c.Followers()[0]
	refused(t, c.Tool, 1, "is running", "inspect", "--data", behind.Dir)
	behind.Stop()
	began := time.Now().Truncate(time.Millisecond)
	c.MustRun("put", "/late", "x")
	ahead := c.Master()
	for _, m := range c.Running() {
		m.Kill() // which leaves the last entries in the journal alone
	}
	leftover := filepath.Join(ahead.Dir, "member", "raft", "snapshots", "unfinished.tmp")
	cell.OK(t, os.WriteFile(leftover, nil, 0o600))

	before := fingerprint(t, ahead.Dir)
	best, worse := runJSON[inspection](t, c.Tool, "inspect", "--data", ahead.Dir), runJSON[inspection](t, c.Tool, "inspect", "--data", behind.Dir)
	cell.Expect(t, best.Log.Term >= worse.Log.Term && best.Log.Index > worse.Log.Index && best.State.Nodes == 3 && worse.State.Nodes < 3 &&
		!best.State.Time.Before(began) && len(best.State.Replicas) == 3, "the survivors are %+v and %+v", best, worse)
	text := c.MustRun("inspect", "--data", ahead.Dir)
	cell.Expect(t, hasLine(text, fmt.Sprintf("term %d, entry %d", best.Log.Term, best.Log.Index)) && hasLine(text, ahead.Name, "replica,"), "it says\n%s", text)
	cell.Expect(t, maps.Equal(before, fingerprint(t, ahead.Dir)), "the folder has changed")
	cell.Expect(t, strings.Contains(c.MustRun("inspect", "--data", c.Member("a1").Dir), "stores nothing"), "an agent is not told apart")

	c.MustRun("recover", "--yes", "--data", ahead.Dir)
	ahead.Start()
	ahead.MustRun("cat", "/late")

	snapshots, _ := filepath.Glob(filepath.Join(behind.Dir, "member", "raft", "snapshots", "*.snap"))
	cell.OK(t, os.Truncate(snapshots[0], 100))
	refused(t, c.Tool, 1, "damaged", "inspect", "--data", behind.Dir)
	refused(t, c.Tool, 1, "holds no member", "inspect", "--data", c.TempDir())
	refused(t, c.Tool, 64, "either", "inspect")
}

func TestInspectChecksABackup(t *testing.T) {
	t.Parallel()
	c := cell.Start(t, cell.Options{Replicas: 1})
	began, path := time.Now().Truncate(time.Millisecond), filepath.Join(c.TempDir(), "backup")
	c.MustRun("put", "/a/b", "x")
	c.MustRun("backup", path)
	got := runJSON[inspection](t, c.Tool, "inspect", "--backup", path)
	cell.Expect(t, got.State.Nodes == 3 && !got.State.Time.Before(began) && got.State.Replicas[0] == "r1", "got %+v", got)
	whole, err := os.ReadFile(path)
	cell.OK(t, err)
	cell.Expect(t, c.RunWithInput(string(whole), "inspect", "--backup", "-").Code == 0, "standard input is not read")
	cell.OK(t, os.WriteFile(path, whole[:len(whole)-1], 0o600))
	refused(t, c.Tool, 1, "truncated", "inspect", "--backup", path)
}

func TestInspectReadsAReplicaThatHasErasedItsKeys(t *testing.T) {
	t.Parallel()
	c := cell.Start(t, cell.Options{})
	c.MustRun("put", "/f", "x")
	c.MustRun("verify") // so that every replica has it
	removed := c.Followers()[0]
	c.MustRun("members", "remove", removed.Name)
	removed.Process().Wait()
	got := runJSON[inspection](t, c.Tool, "inspect", "--data", removed.Dir)
	cell.Expect(t, got.State.Nodes == 2, "got %+v", got)
}
