package mirror

import (
	"maps"
	"os"
	"path"
	"runtime"
	"slices"
	"sync"

	"chubby/internal/transfer"
)

const (
	spareName = transfer.SyncFolder + "/spare"
	// batchFiles is how many files of one directory are linked or looked at by one goroutine.
	batchFiles = 256
)

// spare is a twin of the current version, made of hard links, which no reader has been told of. The next version is
// made from it, so the work that grows with the tree is done before the change comes.
type spare struct {
	Version
	batches []batch
}

// batch names some files of one directory.
type batch struct {
	dir   string
	names []string // from the top
}

// newSpare leaves out a file that cannot be linked, as on a file system without links. That is then written anew.
func newSpare(root *os.Root, of *Version) (*spare, error) {
	s := &spare{Version: Version{name: spareName, tree: of.tree, files: maps.Clone(of.files)}}
	if err := root.RemoveAll(spareName); err != nil { // an earlier run may have left one
		return nil, err
	}
	dirs, files := []string{}, map[string][]string{}
	for name, n := range of.tree {
		if dir := transfer.Parent(name); n.Dir {
			dirs = append(dirs, name)
		} else {
			files[dir] = append(files[dir], name)
		}
	}
	slices.Sort(dirs)
	for _, dir := range dirs {
		if err := root.Mkdir(path.Join(spareName, dir), 0o777); err != nil {
			return nil, err
		}
		for names := range slices.Chunk(files[dir], batchFiles) {
			s.batches = append(s.batches, batch{dir, names})
		}
	}
	for name := range of.files {
		_ = root.Link(path.Join(of.name, name), path.Join(spareName, name))
	}
	return s, s.syncDirs(root, slices.Values(dirs))
}

// forgetTouched drops the stamps of files that are missing or have been edited, so that they are written anew. An
// edit of the live file is also one of its twin, so this cannot be done ahead of time.
func (s *spare) forgetTouched(root *os.Root) {
	touched := make([][]string, len(s.batches))
	var looks sync.WaitGroup
	workers := min(runtime.GOMAXPROCS(0), parallelWrites)
	for first := range workers {
		looks.Go(func() {
			for i := first; i < len(s.batches); i += workers {
				touched[i] = s.touchedIn(root, s.batches[i])
			}
		})
	}
	looks.Wait()
	for _, name := range slices.Concat(touched...) {
		delete(s.files, name)
	}
}

func (s *spare) touchedIn(root *os.Root, b batch) (touched []string) {
	dir, err := root.OpenRoot(path.Join(spareName, b.dir))
	if err != nil {
		return b.names
	}
	defer dir.Close()
	for _, name := range b.names {
		if info, err := dir.Lstat(path.Base(name)); err != nil || stampOf(info) != s.files[name] {
			touched = append(touched, name)
		}
	}
	return touched
}
