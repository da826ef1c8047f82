package docs

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"chubby/tests/cell"
	"chubby/tests/conformance/checkout"
)

// guides are the pages whose samples run, each with a language that it must have a sample in.
var guides = map[string]string{"README.md": "sh", "docs/command.md": "sh", "docs/teams.md": "sh", "docs/c.md": "c", "docs/python.md": "python"}

func TestMain(m *testing.M) { cell.Main(m) }

func TestSamplesRun(t *testing.T) {
	checkout.Make(t)
	for name, language := range guides {
		t.Run(filepath.Base(name), func(t *testing.T) {
			t.Parallel()
			samples := samplesOf(t, name)
			cell.Expect(t, slices.ContainsFunc(samples, func(b block) bool { return b.language == language }), "%s has no %s sample", name, language)
			for _, sample := range samples {
				t.Run(fmt.Sprintf("%s at line %d", sample.language, sample.line), func(t *testing.T) { runSample(t, sample) })
			}
		})
	}
}

// samplesOf returns a page's programs. Its sh blocks together make one.
func samplesOf(t *testing.T, name string) (samples []block) {
	for _, b := range readPage(t, name).blocks {
		script := slices.IndexFunc(samples, func(b block) bool { return b.language == "sh" })
		switch {
		case b.language == "sh" && script >= 0:
			samples[script].code += b.code
		case b.language == "sh" || b.language == "c" || b.language == "python":
			samples = append(samples, b)
		case b.language != "console" && b.language != "text":
			t.Errorf("%s:%d: a %q block cannot be run; mark it c, python or sh, or else console or text", name, b.line, b.language)
		}
	}
	return samples
}

// runSample runs a program in an empty folder, against a cell of its own.
func runSample(t *testing.T, sample block) {
	source := filepath.Join(t.TempDir(), "sample."+sample.language)
	cell.OK(t, os.WriteFile(source, []byte(sample.code), 0o600))
	var cmd *exec.Cmd
	switch sample.language {
	case "c":
		cmd = exec.Command(checkout.CompileC(t, source, "-fsanitize=address,undefined", "-fno-sanitize-recover=all"))
	case "python":
		cmd = exec.Command("python3", "-W", "error", source)
	case "sh":
		cmd = exec.Command("sh", "-ex", source)
	}
	cmd.Dir = t.TempDir()
	result := checkout.Launch(t, startDev(t), cmd).Wait()
	cell.Expect(t, result.Code == 0, "exit status %d\n%s%s", result.Code, result.Stdout, result.Stderr)
}

// startDev runs `chubby dev`, and returns an environment that names it.
func startDev(t *testing.T) *cell.Tool {
	tool := cell.NewTool(t)
	socket := "unix:" + filepath.Join(tool.TempDir(), "socket")
	dev := tool.Spawn("dev", "--json", "--socket", socket)
	cell.Eventually(t, "the cell", func() bool { return strings.HasSuffix(dev.Stdout(), "\n") || !dev.Running() })
	cell.Expect(t, dev.Running(), "chubby dev has ended")
	return tool.With("CHUBBY_CELL=" + socket)
}
