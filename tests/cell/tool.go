package cell

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
)

// Tool runs the chubby command, in an environment without the user's CHUBBY_ variables.
type Tool struct {
	Binary string
	Env    []string // added to the environment

	t    testing.TB
	root string // for temporary files
}

// NewTool returns a tool that knows no cell. It uses the binary in CHUBBY_BINARY, or builds one,
// with the race detector if the test has it.
func NewTool(t testing.TB) *Tool {
	t.Helper()
	return newTool(t, raceEnabled)
}

func newTool(t testing.TB, race bool) *Tool {
	t.Helper()
	root, err := os.MkdirTemp("", "cell") // t.TempDir would be too long for a socket's path
	must(t, err)
	t.Cleanup(func() { os.RemoveAll(root) })
	return &Tool{Binary: linkBinary(t, race), t: t, root: root}
}

// With returns a tool with more variables, each as NAME=VALUE.
func (tool *Tool) With(env ...string) *Tool {
	more := *tool
	more.Env = slices.Concat(tool.Env, env)
	return &more
}

// TempDir makes a folder with a short path, which goes with the test.
func (tool *Tool) TempDir() string {
	tool.t.Helper()
	dir, err := os.MkdirTemp(tool.root, "")
	must(tool.t, err)
	return dir
}

// Command returns the command, not yet started. Start it with Launch.
func (tool *Tool) Command(args ...string) *exec.Cmd {
	cmd := exec.Command(tool.Binary, args...)
	cmd.Env = slices.DeleteFunc(os.Environ(), func(v string) bool {
		return strings.HasPrefix(v, "CHUBBY_") || strings.HasPrefix(v, "NOTIFY_SOCKET=")
	})
	// A command that is told of no cell must not find the user's own.
	cmd.Env = append(cmd.Env, "XDG_RUNTIME_DIR="+tool.root, "TMPDIR="+tool.root)
	cmd.Env = append(cmd.Env, tool.Env...)
	return cmd
}

// Spawn starts the command and returns at once.
func (tool *Tool) Spawn(args ...string) *Process {
	tool.t.Helper()
	return Launch(tool.t, tool.Command(args...))
}

// Run runs the command to its end.
func (tool *Tool) Run(args ...string) Result {
	tool.t.Helper()
	return tool.RunWithInput("", args...)
}

// RunWithInput is Run with a standard input.
func (tool *Tool) RunWithInput(input string, args ...string) Result {
	tool.t.Helper()
	cmd := tool.Command(args...)
	cmd.Stdin = strings.NewReader(input)
	return Launch(tool.t, cmd).Wait()
}

// MustRun returns the command's standard output, and fails the test unless it exits with 0.
func (tool *Tool) MustRun(args ...string) string {
	tool.t.Helper()
	result := tool.Run(args...)
	if result.Code != 0 {
		tool.t.Fatalf("chubby %q: exit status %d: %s", args, result.Code, result.Stderr)
	}
	return result.Stdout
}

// Verify runs `chubby verify`, and returns its output. It wants that many replicas to answer, all with the same state.
func (tool *Tool) Verify(replicas int) string {
	tool.t.Helper()
	result := tool.Run("verify")
	same := strings.Count(result.Stdout, " same  ")
	Expect(tool.t, result.Code == 0 && same == replicas, "verify exits with %d:\n%s%s", result.Code, result.Stdout, result.Stderr)
	return result.Stdout
}

// linkBinary gives the test a name of its own for the binary, so that a later build does not disturb it.
func linkBinary(t testing.TB, race bool) string {
	t.Helper()
	if path := os.Getenv("CHUBBY_BINARY"); path != "" {
		return path
	}
	built, err := builds[race]()
	must(t, err)
	dir, err := os.MkdirTemp(filepath.Dir(built), "run")
	must(t, err)
	t.Cleanup(func() { os.RemoveAll(dir) })
	path := filepath.Join(dir, filepath.Base(built))
	must(t, exclusively(filepath.Dir(built), func() error { return os.Link(built, path) }))
	return path
}

// builds has the command with the race detector and without. Each is built when a test first needs it.
var builds = map[bool]func() (string, error){
	true:  sync.OnceValues(func() (string, error) { return build("race", "-race") }),
	false: sync.OnceValues(func() (string, error) { return build("test", "-race=false") }),
}

// build shares its result among test processes: the go command links only if the sources changed.
func build(folder, flag string) (string, error) {
	module, err := exec.Command("go", "env", "GOMOD").Output()
	if err != nil {
		return "", fmt.Errorf("find the module: %w", err)
	}
	root := filepath.Dir(strings.TrimSpace(string(module)))
	for _, sources := range []string{"cmd", "daemon", "gateway", "internal", "membership", "raftstore"} {
		// Listing them makes `go test` forget a cached result when they change.
		_ = filepath.WalkDir(filepath.Join(root, sources), func(string, os.DirEntry, error) error { return nil })
	}
	path := filepath.Join(root, "build", folder, binaryName)
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return "", err
	}
	return path, exclusively(filepath.Dir(path), func() error {
		if output, err := exec.Command("go", "build", "-C", root, "-buildvcs=false", flag, "-tags=linkname", "-ldflags=-checklinkname=0", "-o", path, "./cmd/chubby").CombinedOutput(); err != nil {
			return fmt.Errorf("build chubby: %w\n%s", err, output)
		}
		return nil
	})
}
