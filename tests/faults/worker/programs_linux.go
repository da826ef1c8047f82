package worker

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"chubby/tests/cell"
)

// Programs are the workers of one checkout, each as a command line.
type Programs struct {
	Go, C, Python []string

	library, cProgram string
}

// Build makes the C and Python workers of a checkout whose library is built. They are copies, so the
// checkout may change meanwhile. The Go worker is the test's own binary, whose TestMain must be Main.
func Build(t *testing.T, checkout string) Programs {
	t.Helper()
	self, err := os.Executable()
	cell.OK(t, err)
	dir := t.TempDir()
	run := func(args ...string) {
		cmd := exec.Command(args[0], args[1:]...)
		cmd.Dir = checkout
		output, err := cmd.CombinedOutput()
		cell.Expect(t, err == nil, "%q: %v\n%s", args, err, output)
	}
	const sources = "tests/faults/procs/testdata/"
	p := Programs{Go: []string{self, GoArgument}, library: dir + "/libchubby.so.1", cProgram: dir + "/worker"}
	run("cp", "-RL", "build/lib/libchubby.so.1", "bindings/python/src/chubby", sources+"worker.py", "-t", dir)
	run("cc", "-Wall", "-Wextra", "-Werror", "-Ibindings/c/include", "-o", p.cProgram, sources+"worker.c", p.library)
	p.C = p.COnLibraryOf(p)
	p.Python = []string{"env", "CHUBBY_LIBRARY=" + p.library, "python3", dir + "/worker.py"}
	return p
}

// COnLibraryOf runs the C worker as it was built, with the library of any checkout.
func (p Programs) COnLibraryOf(other Programs) []string {
	return []string{"env", "LD_LIBRARY_PATH=" + filepath.Dir(other.library), p.cProgram}
}
