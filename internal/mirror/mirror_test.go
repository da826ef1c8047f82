package mirror

import (
	"errors"
	"io/fs"
	"math/rand/v2"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"testing"
	"time"

	"chubby/internal/transfer"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func fails(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Fatalf("got %v; want an error with %q", err, text)
	}
}

// treeOf takes NAME=CONTENTS for a file and NAME for a directory.
func treeOf(nodes ...string) transfer.Tree {
	tree := transfer.New()
	for _, node := range nodes {
		name, data, isFile := strings.Cut(node, "=")
		tree[name] = transfer.Node{Dir: !isFile, Data: []byte(data)}
		for name = path.Dir(name); name != "."; name = path.Dir(name) {
			tree[name] = transfer.Node{Dir: true}
		}
	}
	return tree
}

func holds(t *testing.T, dir string, nodes ...string) {
	t.Helper()
	got, err := transfer.ReadFolder(dir)
	must(t, err)
	if !got.Tree.Same(treeOf(nodes...)) {
		t.Fatalf("the folder has %+v; want %q", got, nodes)
	}
}

func accept(*Version) error { return nil }

// eachFront runs a test with a new folder, for each front that this system can have.
func eachFront(t *testing.T, test func(t *testing.T, dir string, reopen func() *Folder)) {
	for name, withLinks := range map[string]bool{"links": true, "copies": false} {
		if withLinks && runtime.GOOS == "windows" {
			continue
		}
		t.Run(name, func(t *testing.T) {
			dir := filepath.Join(t.TempDir(), "synced")
			var f *Folder
			t.Cleanup(func() { f.Close() })
			test(t, dir, func() *Folder {
				if f != nil {
					f.Close()
				}
				var err error
				f, err = open(dir, withLinks)
				must(t, err)
				return f
			})
		})
	}
}

func TestFolderEqualsEachVersionAndSparesWhatIsNotItsOwn(t *testing.T) {
	eachFront(t, func(t *testing.T, dir string, reopen func() *Folder) {
		f := reopen()
		must(t, os.WriteFile(filepath.Join(dir, "mine"), []byte("kept"), 0o600))
		for i, nodes := range [][]string{{"a=1", "b/c=2", "empty"}, {"a=1", "b/c=3", "b/d/e=4"}, {"a/x=5", "b=6"}, {"A=7"}, {}} {
			if i%2 == 0 {
				f = reopen()
			}
			must(t, f.Update(treeOf(nodes...), accept))
			holds(t, dir, append(nodes, "mine=kept")...)
			holds(t, f.Current().Dir, nodes...)
		}
		fails(t, f.Update(treeOf("a=1", "mine=theirs"), accept), "did not make it")
		fails(t, f.Update(treeOf("late=theirs"), func(*Version) error { return os.WriteFile(filepath.Join(dir, "late"), nil, 0o600) }), "did not make it")
		holds(t, dir, "mine=kept", "late=")
		_, err := Open(dir)
		fails(t, err, "another chubby sync")
	})
}

func TestCheckSeesAVersionBeforeItIsLive(t *testing.T) {
	eachFront(t, func(t *testing.T, dir string, reopen func() *Folder) {
		f := reopen()
		must(t, f.Update(treeOf("a=good"), accept))
		var staged string
		fails(t, f.Update(treeOf("a=bad", "b=new"), func(v *Version) error {
			staged = v.Dir
			holds(t, staged, "a=bad", "b=new")
			holds(t, dir, "a=good")
			return errors.New("no")
		}), "no")
		holds(t, dir, "a=good")
		if _, err := os.Stat(staged); !errors.Is(err, fs.ErrNotExist) {
			t.Fatalf("the refused version is still there: %v", err)
		}
	})
}

func TestALocalEditDoesNotReachTheNextVersion(t *testing.T) {
	eachFront(t, func(t *testing.T, dir string, reopen func() *Folder) {
		f := reopen()
		must(t, f.Update(treeOf("a=1", "b=1"), accept))
		must(t, f.Prepare())
		must(t, os.WriteFile(filepath.Join(dir, "a"), []byte("edited"), 0o600))
		must(t, f.Update(treeOf("a=1", "b=2"), accept))
		holds(t, dir, "a=1", "b=2")
	})
}

// Versions share files, and each is made from a twin of the one before.
func TestRandomChangesLeaveEveryVersionAsItWas(t *testing.T) {
	eachFront(t, func(t *testing.T, dir string, reopen func() *Folder) {
		f, random := reopen(), rand.New(rand.NewPCG(1, 2))
		published := map[string][]string{}
		for range 25 {
			var nodes []string
			for _, name := range []string{"a", "b", "c"} {
				forms := [][]string{{}, {name}, {name + "=1"}, {name + "=2"}, {name + "/x=1", name + "/y/z=1"}, {name + "/x=1", name + "/y=2"}}
				nodes = append(nodes, forms[random.IntN(len(forms))]...)
			}
			if random.IntN(4) > 0 {
				must(t, f.Prepare())
			}
			if random.IntN(4) == 0 {
				fails(t, f.Update(treeOf("a=refused"), func(*Version) error { return errors.New("no") }), "no")
			}
			must(t, f.Update(treeOf(nodes...), accept))
			holds(t, dir, nodes...)
			published[f.Current().Dir] = nodes
		}
		for version, nodes := range published {
			holds(t, version, nodes...)
		}
	})
}

func TestAVersionsGraceBeginsWhenItIsReplaced(t *testing.T) {
	eachFront(t, func(t *testing.T, _ string, reopen func() *Folder) {
		f := reopen()
		must(t, f.Update(treeOf("sub/a=1"), accept))
		must(t, f.Prepare())
		longAgo := time.Now().Add(-24 * time.Hour)
		must(t, f.root.Chtimes(spareName, time.Time{}, longAgo))
		must(t, f.Update(treeOf("sub/a=2"), accept))
		if info, err := os.Stat(f.Current().Dir); err != nil || info.ModTime().Sub(longAgo) < time.Hour {
			t.Fatalf("the version is as old as its spare: %v, %v", info, err)
		}
	})
}

func TestOldVersionsAreBounded(t *testing.T) {
	eachFront(t, func(t *testing.T, _ string, reopen func() *Folder) {
		f := reopen()
		for i := range keepAtMost + 5 {
			must(t, f.Update(treeOf("a="+strconv.Itoa(i)), accept))
			must(t, f.Prune())
		}
		numbers, err := versionNumbers(f.root)
		must(t, err)
		if len(numbers) > keepAtMost || len(numbers) < 3 {
			t.Fatalf("%d versions are kept", len(numbers))
		}
		for _, number := range numbers {
			must(t, f.root.Chtimes(versionName(number), time.Time{}, time.Now().Add(-time.Hour)))
		}
		must(t, f.Prune())
		if numbers, _ = versionNumbers(f.root); len(numbers) != 2 {
			t.Fatalf("after an hour these are kept: %v", numbers)
		}
	})
}

func TestConfusingNamesAreRefused(t *testing.T) {
	dir := t.TempDir()
	for _, name := range []string{".chubby/current=", ".CHUBBY=", "sub/.git/config=", "../out="} {
		fails(t, Export(dir, treeOf("fine=", name)), "cannot write")
	}
	holds(t, dir)
	for name, want := range map[string]bool{"a.": true, "d/a ": true, "GIT~1": true, "CHUBBY~1.x": true, "a*": true, "a~": false, "a.b": false, "v1": false} {
		if changedByWindows(name) != want {
			t.Errorf("%q: want %v", name, want)
		}
	}

	// A name that is there already stands in for one that differs only in a way which the file system ignores.
	root, err := os.OpenRoot(dir)
	must(t, err)
	defer root.Close()
	must(t, root.WriteFile("readme", []byte("first"), 0o600))
	fails(t, (&Version{name: ".", tree: treeOf("readme=second")}).write(root, emptyVersion()), "cannot tell it from another")
	holds(t, dir, "readme=first")
}

func TestAFolderThatOnlyLooksSyncedIsLeftAlone(t *testing.T) {
	dir := t.TempDir()
	must(t, os.MkdirAll(filepath.Join(dir, transfer.SyncFolder, "1"), 0o700))
	_, err := Open(dir)
	fails(t, err, "did not make it")
}

// failing is a front that cannot publish, as on Windows while a program has one of the files open.
type failing struct{ front }

func (failing) publish(*Version) error { return errors.New("in use") }

func TestVersionsThatNeverWentLiveDoNotPileUp(t *testing.T) {
	eachFront(t, func(t *testing.T, dir string, reopen func() *Folder) {
		f := reopen()
		must(t, f.Update(treeOf("a=1"), accept))
		live := f.Current().Dir
		f.front = failing{f.front}
		for range 5 {
			fails(t, f.Update(treeOf("a=2"), accept), "in use")
			must(t, f.Prune())
		}
		numbers, err := versionNumbers(f.root)
		if must(t, err); len(numbers) > 2 {
			t.Fatalf("these versions are kept: %v", numbers)
		}

		// Nor does one that an earlier run has left count as the last to be replaced.
		for _, number := range numbers {
			must(t, f.root.Chtimes(versionName(number), time.Time{}, time.Now().Add(-time.Hour)))
		}
		f = reopen()
		must(t, f.Update(treeOf("a=3"), accept))
		must(t, f.Prune())
		holds(t, dir, "a=3")
		holds(t, live, "a=1")
	})
}

func TestWhatAKilledExportLeavesIsNotImported(t *testing.T) {
	dir := t.TempDir()
	must(t, Export(dir, treeOf("a=1")))
	must(t, Export(filepath.Join(dir, asideName()), treeOf("a=2")))
	holds(t, dir, "a=1")
}
