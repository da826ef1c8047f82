//go:build upgrade

// Package upgrade runs the last release beside the current build: as members of one cell, as each
// other's clients, and on each other's files. `make test-upgrade` builds both and runs it.
//
// tests/cell takes the released binary here. So a cell is founded by the release, and a member or a
// command runs the current build only where a test says so.
package upgrade

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"chubby/internal/wire"
	"chubby/tests/cell"
)

var (
	releasedCheckout = flag.String("released", "", "a built checkout of the release")
	currentBinary    = flag.String("current", "", "the chubby command to upgrade to")
	seed             = flag.Uint64("seed", 1, "the seed of the load")
)

// build is one of the two versions of Chubby.
type build string

const (
	released build = "released"
	current  build = "current"
)

// version is the newest cell version that the build can run.
func (b build) version() uint32 {
	if b == released {
		return wire.CellVersion1
	}
	return wire.NewestCellVersion
}

func (b build) binary() string {
	if b == released {
		return filepath.Join(*releasedCheckout, "build", "bin", "chubby")
	}
	return *currentBinary
}

// on returns a tool that finds the cell as the given one does, and runs this build's command.
func (b build) on(tool *cell.Tool) *cell.Tool {
	tool = tool.With()
	tool.Binary = b.binary()
	return tool
}

func TestMain(m *testing.M) {
	cell.ServeIfGoDriver()
	_ = flag.Set("test.parallel", "3") // they mostly wait; the command line is read later, and wins
	flag.Parse()
	if *releasedCheckout == "" || *currentBinary == "" {
		fmt.Fprintln(os.Stderr, "run these tests with `make test-upgrade`")
		os.Exit(2)
	}
	os.Setenv("CHUBBY_BINARY", released.binary())
	m.Run()
}

// refused wants a command to have failed by itself, with all the words in its message.
func refused(t *testing.T, result cell.Result, words ...string) {
	t.Helper()
	cell.Expect(t, result.Code > 0, "exit code %d, want a failure with %q: %s", result.Code, words, result.Stderr)
	says(t, result.Stderr, words...)
}

func says(t *testing.T, text string, words ...string) {
	t.Helper()
	for _, word := range words {
		cell.Expect(t, strings.Contains(text, word), "%q is not in:\n%s", word, text)
	}
}

// eventually is cell.Eventually for a condition that can say what is still wrong.
func eventually(t *testing.T, what string, condition func() error) {
	t.Helper()
	var err error
	defer func() {
		if err != nil {
			t.Log(err)
		}
	}()
	cell.Eventually(t, what, func() bool {
		err = condition()
		return err == nil
	})
}
