// Package diagnosis tests what an operator uses to see into a cell and to maintain it: the history, the log, the
// metrics, top, inspect, a transfer of the master and a reload of the settings.
package diagnosis

import (
	"encoding/json"
	"strings"
	"testing"

	"chubby/tests/cell"
)

func TestMain(m *testing.M) { cell.Main(m) }

// runJSON runs a command with --json.
func runJSON[T any](t *testing.T, tool *cell.Tool, args ...string) (result T) {
	t.Helper()
	cell.OK(t, json.Unmarshal([]byte(tool.MustRun(append(args, "--json")...)), &result))
	return result
}

// refused fails the test unless a command exits with that code and says those words.
func refused(t *testing.T, tool *cell.Tool, code int, words string, args ...string) {
	t.Helper()
	r := tool.Run(args...)
	cell.Expect(t, r.Code == code && strings.Contains(r.Stderr, words), "chubby %q: got %+v; want exit code %d and %q", args, r, code, words)
}

// awaitLine waits until a line of some member's log has all of the words.
func awaitLine(t *testing.T, members []*cell.Member, words ...string) {
	t.Helper()
	cell.Eventually(t, "a log line with "+strings.Join(words, " and "), func() bool {
		for _, m := range members {
			if hasLine(m.Log(), words...) {
				return true
			}
		}
		return false
	})
}

func hasLine(text string, words ...string) bool {
lines:
	for line := range strings.Lines(text) {
		for _, word := range words {
			if !strings.Contains(line, word) {
				continue lines
			}
		}
		return true
	}
	return false
}
