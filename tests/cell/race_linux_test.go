//go:build race

package cell

import (
	"debug/buildinfo"
	"fmt"
	"os"
	"os/exec"
	"runtime/debug"
	"slices"
	"strings"
	"syscall"
	"testing"
)

const racerArgument = "racer"

var contested int

func TestMain(m *testing.M) {
	if slices.Equal(os.Args[1:], []string{racerArgument}) {
		done := make(chan struct{})
		go func() { contested++; close(done) }()
		contested++
		<-done
		_ = syscall.Kill(os.Getpid(), syscall.SIGKILL)
	}
	m.Run()
}

// errorRecorder keeps the errors of a test that is meant to fail.
type errorRecorder struct {
	testing.TB
	errors strings.Builder
}

func (r *errorRecorder) Errorf(format string, args ...any) { fmt.Fprintf(&r.errors, format, args...) }

func TestRaceInASilencedGrandchildThatIsKilledFailsTheTest(t *testing.T) {
	self, err := os.Executable()
	OK(t, err)
	var recorder errorRecorder
	t.Run("racing", func(t *testing.T) {
		recorder.TB = t
		Launch(&recorder, exec.Command("sh", "-c", `"$0" "$1" 2>/dev/null; true`, self, racerArgument)).Wait()
	})
	Expect(t, strings.Contains(recorder.errors.String(), "DATA RACE"), "the test's errors were %q", recorder.errors.String())
}

func TestCommandIsARaceBuild(t *testing.T) {
	t.Setenv("CHUBBY_BINARY", "")
	info, err := buildinfo.ReadFile(NewTool(t).Binary)
	OK(t, err)
	Expect(t, slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}), "it was built with %v", info.Settings)
}
