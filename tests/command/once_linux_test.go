package command

import (
	"strings"
	"testing"

	"chubby/client"
	"chubby/internal/wire"
	"chubby/tests/cell"
)

func TestOnceStartsNoCommandThatItCouldNotRecord(t *testing.T) {
	s := newShell(t)
	notStarted := func(path, key string) {
		t.Helper()
		result := s.Run("lock", "--once", key, path, "echo", "ran")
		expect(t, result, 64, "not started")
		same(t, result.Stdout, "")
	}
	notStarted(strings.Repeat("/d", wire.MaxPathDepth+1), "mon")

	// The cell fills up while the command runs.
	s.Restart("--quota", "1MiB")
	job := s.job("--once", "mon", "/job", "sh", "-c", `echo ready; until "$0" cat /job.go 2>/dev/null | grep -q y; do sleep 0.05; done`, s.Binary)
	cell.Write(t, s.session, "/job.go", "n")
	cell.Eventually(t, "the command to start", func() bool { return job.Stdout() != "" })
	for size, step := 0, 1<<19; step > 0; step /= 2 {
		if _, err := s.session.Write(t.Context(), "/big", make([]byte, size+step), client.WriteOptions{}); err == nil {
			size += step
		}
	}
	cell.Write(t, s.session, "/job.go", "y")
	same(t, job.Wait().Code, 0)
	same(t, s.Run("lock", "--once", "mon", "/job", "echo", "ran"), cell.Result{})
	notStarted("/job", "tue")
}
