package checkout

import (
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"chubby/tests/cell"
)

const strictC = "-std=c99 -Wall -Wextra -Wpedantic -Wconversion -Wshadow -Wcast-qual -Wformat=2 -Wundef -Werror"

// Path returns the absolute form of a path in the module, for a package that lies directly in tests.
func Path(t testing.TB, relative string) string {
	t.Helper()
	path, err := filepath.Abs(filepath.Join("../..", relative))
	cell.OK(t, err)
	return path
}

// Make brings the library and the command up to date. Test processes take turns at it.
func Make(t testing.TB) {
	t.Helper()
	for _, sources := range []string{"bindings", "cabi"} {
		// Listing them makes `go test` forget a cached result when they change.
		cell.OK(t, filepath.WalkDir(Path(t, sources), func(string, fs.DirEntry, error) error { return nil }))
	}
	turn, err := os.Open(Path(t, "Makefile"))
	cell.OK(t, err)
	defer turn.Close()
	cell.OK(t, syscall.Flock(int(turn.Fd()), syscall.LOCK_EX))
	run(t, "env", "MAKEFLAGS=", "make", "-C", Path(t, "."), "all")
}

// CompileC builds a program against the shared library, with warnings as errors, and returns its path.
func CompileC(t testing.TB, source string, flags ...string) string {
	t.Helper()
	program, lib := filepath.Join(t.TempDir(), "program"), Path(t, "build/lib")
	args := []string{"-o", program, source, "-I" + Path(t, "bindings/c/include"), "-L" + lib, "-Wl,-rpath," + lib, "-lchubby", "-pthread"}
	run(t, "cc", slices.Concat(strings.Fields(strictC), flags, args)...)
	return program
}

// Launch starts a program in the tool's environment, with the checkout's command and Python package in reach.
func Launch(t testing.TB, tool *cell.Tool, cmd *exec.Cmd) *cell.Process {
	t.Helper()
	cmd.Env = tool.With(
		"PATH="+Path(t, "build/bin")+":"+os.Getenv("PATH"),
		"PYTHONPATH="+Path(t, "bindings/python/src"),
		"PYTHONDONTWRITEBYTECODE=1", // BuildDrivers may be copying the package
		"SHELL=/bin/sh",
	).Command().Env
	return cell.Launch(t, cmd)
}

func run(t testing.TB, name string, args ...string) {
	t.Helper()
	if output, err := exec.Command(name, args...).CombinedOutput(); err != nil {
		t.Fatalf("%s %q: %v\n%s", name, args, err, output)
	}
}
