package procs

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"chubby/tests/cell"
	"chubby/tests/conformance/checkout"
	"chubby/tests/faults/overlay"
)

// stallVariable names a folder. A daemon's syncs hang while that has a file named after its process ID.
const stallVariable = "FAULTS_STALLS"

var stallPatches = []overlay.Patch{{
	File: "raftstore/files_linux.go",
	Old:  "import (",
	New:  "import (\nfaultsStrconv \"strconv\"\nfaultsTime \"time\"",
}, {
	File: "raftstore/files_linux.go",
	Old:  "func (f directFile) Sync() error {",
	New: `func (f directFile) Sync() error {
		for syscall.Access(os.Getenv("` + stallVariable + `")+"/"+faultsStrconv.Itoa(os.Getpid()), 0) == nil {
			faultsTime.Sleep(5 * faultsTime.Millisecond)
		}`,
}}

// build makes a daemon whose disk can stall, and returns each language's driver.
// The run keeps copies of its own, so the checkout may change meanwhile.
func build(t *testing.T) checkout.Drivers {
	dir := t.TempDir()
	run := func(args ...string) {
		cmd := exec.Command(args[0], args[1:]...)
		cmd.Dir, cmd.Env = overlay.Root, append(os.Environ(), "MAKEFLAGS=")
		if output, err := cmd.CombinedOutput(); err != nil {
			t.Fatalf("%q: %v\n%s", args, err, output)
		}
	}
	run("env", "CGO_ENABLED=0", "go", "build", "-trimpath", "-buildvcs=false", "-ldflags=-s", overlay.Flag(t, stallPatches...), "-o", dir, "./cmd/chubby")
	run("make", "lib")
	t.Setenv("CHUBBY_BINARY", filepath.Join(dir, "chubby"))
	t.Setenv(stallVariable, mkdir(t, dir, "stalls"))
	return checkout.BuildDrivers(t, overlay.Root)
}

func mkdir(t *testing.T, parent, name string) string {
	path := filepath.Join(parent, name)
	cell.OK(t, os.MkdirAll(path, 0o755))
	return path
}
