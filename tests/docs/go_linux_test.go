package docs

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"chubby/tests/cell"
	"chubby/tests/conformance/checkout"
)

// The page's sh block sets up a module. Its programs then run in order on one cell, and each must print the text block
// that follows it. Those that run until Ctrl-C get that at the end, so the later ones see them.
func TestGoSamplesRunInAModuleOfTheirOwn(t *testing.T) {
	module, tool := newModuleBesideTheCheckout(t), startDev(t)
	var latest *cell.Process
	var lasting []*cell.Process
	for _, b := range readPage(t, "docs/go.md").blocks {
		switch b.language {
		case "sh":
			runOffline(t, module, "sh", "-ec", b.code)
		case "go":
			cell.Expect(t, latest == nil, "the program before line %d has no text block", b.line)
			program := filepath.Join(t.TempDir(), "sample")
			cell.OK(t, os.WriteFile(filepath.Join(module, "main.go"), []byte(b.code), 0o600))
			runOffline(t, module, "go", "build", "-trimpath", "-buildvcs=false", "-o", program, ".")
			latest = checkout.Launch(t, tool, exec.Command(program))
			if strings.Contains(b.code, "signal.NotifyContext") {
				lasting = append(lasting, latest)
				cell.Eventually(t, "a line", func() bool { return strings.HasSuffix(latest.Stdout(), "\n") || !latest.Running() })
			} else {
				expectSuccess(t, latest)
			}
		case "text":
			cell.Expect(t, latest.Stdout() == b.code, "line %d has %q, but the program printed %q", b.line, b.code, latest.Stdout())
			latest = nil
		default:
			t.Errorf("line %d: a %q block cannot be run", b.line, b.language)
		}
	}
	cell.Expect(t, latest == nil && len(lasting) > 0, "the page has no program that lasts, or its last has no text block")
	for _, program := range lasting {
		program.Signal(os.Interrupt)
		expectSuccess(t, program)
	}
}

func newModuleBesideTheCheckout(t *testing.T) string {
	module := filepath.Join(t.TempDir(), "app")
	cell.OK(t, os.Mkdir(module, 0o700))
	cell.OK(t, os.Symlink(checkout.Path(t, "."), filepath.Join(module, "../chubby")))
	runOffline(t, module, "go", "mod", "init", "example.com/app")
	runOffline(t, module, "cp", "../chubby/go.sum", ".") // or Go would ask the network for the checksums
	return module
}

func runOffline(t *testing.T, folder, name string, args ...string) {
	t.Helper()
	cmd := exec.Command(name, args...)
	cmd.Dir = folder
	cmd.Env = append(cmd.Environ(), "GOPROXY=off", "GOWORK=off", "CGO_ENABLED=0")
	output, err := cmd.CombinedOutput()
	cell.Expect(t, err == nil, "%s %q: %v\n%s", name, args, err, output)
}

func expectSuccess(t *testing.T, program *cell.Process) {
	t.Helper()
	result := program.Wait()
	cell.Expect(t, result.Code == 0, "exit status %d\n%s%s", result.Code, result.Stdout, result.Stderr)
}
