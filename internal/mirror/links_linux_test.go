package mirror

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"testing"

	"golang.org/x/sync/errgroup"
)

// Two opens by path may straddle a change, but the second then has the newer file, whichever is opened first. A
// reader that opens the version's directory gets a pair.
func TestReadersNeverSeeATornVersion(t *testing.T) {
	dir := t.TempDir()
	f, err := Open(dir)
	must(t, err)
	defer f.Close()
	const last = 100
	publish := func(i int) { must(t, f.Update(treeOf("cert="+strconv.Itoa(i), "key="+strconv.Itoa(i)), accept)) }
	publish(0)
	var readers errgroup.Group
	for _, reader := range []struct{ from, first, second string }{{".", "cert", "key"}, {".", "key", "cert"}, {currentName, "cert", "key"}} {
		readers.Go(func() error {
			for second := 0; second < last; {
				root, err := os.OpenRoot(filepath.Join(dir, reader.from))
				if err != nil {
					return err
				}
				read := func(name string) int {
					text, _ := root.ReadFile(name)
					n, parseErr := strconv.Atoi(string(text))
					err = cmp.Or(err, parseErr)
					return n
				}
				first := read(reader.first)
				second = read(reader.second)
				if root.Close(); err != nil || second < first || reader.from == currentName && second != first {
					return fmt.Errorf("%+v read %d and then %d: %w", reader, first, second, err)
				}
			}
			return nil
		})
	}
	for i := 1; i <= last; i++ {
		publish(i)
	}
	must(t, readers.Wait())
}

func TestNoLinkLeadsAWriteOutOfTheFolder(t *testing.T) {
	outside := t.TempDir()
	eachFront(t, func(t *testing.T, dir string, reopen func() *Folder) {
		f := reopen()
		must(t, os.Symlink(outside, filepath.Join(dir, "sub")))
		fails(t, f.Update(treeOf("sub/a=1"), accept), "in the way")
		fails(t, Export(dir, treeOf("sub/a=1")), "in the way")
	})
	dir := t.TempDir()
	must(t, os.Symlink(outside, filepath.Join(dir, ".chubby")))
	_, err := Open(dir)
	fails(t, err, "in the way")
	holds(t, outside)
}

func TestExportKeepsOtherFilesAndModes(t *testing.T) {
	dir := t.TempDir()
	must(t, os.WriteFile(filepath.Join(dir, "key"), []byte("old"), 0o600))
	must(t, os.WriteFile(filepath.Join(dir, "other"), nil, 0o600))
	must(t, Export(dir, treeOf("key=new", "a/b=1", "empty")))
	holds(t, dir, "key=new", "a/b=1", "empty", "other=")
	if info, err := os.Stat(filepath.Join(dir, "key")); err != nil || info.Mode() != 0o600 {
		t.Fatalf("the key is no longer private: %v, %v", info, err)
	}
}

// DIR/sub leads into a version, so that is where a file that somebody puts in it ends up.
func TestPruningSparesWhatOthersPutInAVersion(t *testing.T) {
	dir := t.TempDir()
	f, err := Open(dir)
	must(t, err)
	must(t, f.Update(treeOf("sub/a=1", "other/b=1"), accept))
	must(t, os.WriteFile(filepath.Join(dir, "sub/mine"), []byte("kept"), 0o600))
	f.Close()
	f, err = Open(dir)
	must(t, err)
	defer f.Close()
	for range keepAtMost + 1 {
		must(t, f.Update(treeOf("sub/a=2"), accept))
	}
	must(t, f.Prune())
	holds(t, filepath.Join(dir, ".chubby/1.kept"), "sub/mine=kept")
	if left, _ := filepath.Glob(filepath.Join(dir, ".chubby/2.*")); left != nil {
		t.Fatalf("a version with nothing of anybody's has left %q", left)
	}
}
