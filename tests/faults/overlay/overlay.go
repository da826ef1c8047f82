// Package overlay builds the project with small changes that never touch its sources.
package overlay

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// Root is the module's folder, as seen from that of a package in tests/faults.
const Root = "../../.."

// Patch replaces text that occurs exactly once in a file.
type Patch struct {
	File     string // from the Root
	Old, New string
}

// Flag returns the go command's flag that applies the patches. One that does not fit fails the test.
func Flag(t testing.TB, patches ...Patch) string {
	t.Helper()
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	copies := map[string]string{}
	for _, p := range patches {
		file, err := filepath.Abs(filepath.Join(Root, p.File))
		must(err)
		source := copies[file]
		if source == "" {
			source, copies[file] = file, filepath.Join(t.TempDir(), filepath.Base(file))
		}
		text, err := os.ReadFile(source)
		must(err)
		if n := strings.Count(string(text), p.Old); n != 1 {
			t.Fatalf("a patch no longer applies: %s has %q %d times", p.File, p.Old, n)
		}
		must(os.WriteFile(copies[file], []byte(strings.Replace(string(text), p.Old, p.New, 1)), 0o600))
	}
	description, err := json.Marshal(map[string]any{"Replace": copies})
	must(err)
	path := filepath.Join(t.TempDir(), "overlay.json")
	must(os.WriteFile(path, description, 0o600))
	return "-overlay=" + path
}
