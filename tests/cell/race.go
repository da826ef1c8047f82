//go:build race

package cell

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

const raceEnabled = true

// failOnRaces fails the test, at its end, if the command or any of its descendants has had a data race.
//
// The reports go to files. A test may send a process's standard error elsewhere, and the exit status tells
// nothing of a daemon that is killed.
func failOnRaces(t testing.TB, cmd *exec.Cmd) {
	t.Helper()
	dir, err := os.MkdirTemp("", "races")
	must(t, err)
	must(t, os.Chmod(dir, 0o777)) // some tests run the command as another user
	// By default a race build sleeps for a second before it exits.
	cmd.Env = append(cmd.Environ(), "GORACE=atexit_sleep_ms=0 log_path='"+filepath.Join(dir, "report")+"'")
	t.Cleanup(func() {
		defer os.RemoveAll(dir)
		reports, err := os.ReadDir(dir)
		must(t, err)
		for _, report := range reports {
			text, err := os.ReadFile(filepath.Join(dir, report.Name()))
			must(t, err)
			t.Errorf("%.200q has raced:\n%s", cmd.Args, text[:min(len(text), maxShownBytes)])
		}
	})
}
