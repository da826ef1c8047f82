package members

import (
	"encoding/json"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"chubby/client"
	"chubby/daemon/dev"
	"chubby/tests/cell"
)

// startDev returns a ready cell, which ends when its input is closed.
func startDev(t *testing.T, tool *cell.Tool, flags ...string) (found dev.Cell, p *cell.Process, input io.Closer) {
	cmd := tool.Command(append([]string{"dev", "--json", "--exit-with-stdin"}, flags...)...)
	input, err := cmd.StdinPipe()
	must(t, err)
	p = cell.Launch(t, cmd)
	cell.Eventually(t, "the cell", func() bool { return strings.HasSuffix(p.Stdout(), "\n") || !p.Running() })
	must(t, json.Unmarshal([]byte(p.Stdout()), &found))
	return found, p, input
}

func TestDevServesOneUserAndLeavesNothing(t *testing.T) {
	t.Parallel()
	tool := cell.NewTool(t)
	found, p, input := startDev(t, tool)
	tool.MustRun("put", "/file", "hello", "--cell", found.Socket)
	expect(t, cell.Connect(t, client.Options{Credentials: found.Credentials}), "/file", "hello")
	refused(t, tool.Run("dev"), 1, "another daemon")
	input.Close()
	if result := p.Wait(); result.Code != 0 || result.Stderr != "" {
		t.Errorf("it ended with %+v", result)
	}
	absent(t, strings.TrimPrefix(found.Socket, "unix:"))
	if left, _ := filepath.Glob(filepath.Join(filepath.Dir(found.Credentials), "..", "chubby-dev-*")); len(left) > 0 {
		t.Errorf("it left %v", left)
	}
}

func TestDevKeepsItsDataOnRequest(t *testing.T) {
	t.Parallel()
	tool := cell.NewTool(t)
	flags := []string{"--data", tool.TempDir(), "--socket", filepath.Join(tool.TempDir(), "socket")}
	found, p, _ := startDev(t, tool, append(flags, "--replicas=3")...)
	tool.MustRun("put", "/file", "kept", "--cell", found.Socket)
	p.Signal(os.Interrupt)
	refused(t, p.Wait(), 0)

	found, _, _ = startDev(t, tool, flags...)
	options := client.Options{Credentials: found.Credentials, Getenv: cell.NoEnv}
	expect(t, cell.Connect(t, options), "/file", "kept")
	if status, err := client.Status(cell.Context(t), options); err != nil || len(withRole(status, "voter")) != 3 {
		t.Errorf("the status is %v (%v)", status, err)
	}
}
