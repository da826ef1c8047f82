package mirror

import (
	"cmp"
	"errors"
	"io/fs"
	"iter"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"chubby/internal/fsutil"
	"chubby/internal/transfer"
	"chubby/internal/wire"
)

// parallelWrites lets the file system commit several files to its journal at once.
const parallelWrites = 16

// Version is a tree in a directory of its own.
type Version struct {
	Dir string // an absolute path

	name  string // from the folder
	tree  transfer.Tree
	files map[string]stamp // as they were written
}

// stamp tells whether somebody has touched a file.
type stamp struct{ size, modified int64 }

func stampOf(info fs.FileInfo) stamp { return stamp{info.Size(), info.ModTime().UnixNano()} }

// write gives a version's directory its tree, durably. Until then it has that of old, which this uses up.
// A file may share its contents with published versions, so one that differs is removed and made anew.
func (v *Version) write(root *os.Root, old *Version) error {
	v.files = old.files
	var gone, missing []string
	for name, n := range old.tree {
		wanted, ok := v.tree[name]
		if _, intact := v.files[name]; !ok || !wanted.Same(n) || !n.Dir && !intact {
			if gone = append(gone, name); ok {
				missing = append(missing, name)
			}
		}
	}
	for name := range v.tree {
		if _, ok := old.tree[name]; !ok {
			missing = append(missing, name)
		}
	}
	slices.Sort(gone)
	slices.Sort(missing)
	for _, name := range slices.Backward(gone) {
		delete(v.files, name)
		if err := root.RemoveAll(path.Join(v.name, name)); err != nil {
			return err
		}
	}
	if err := v.createAll(root, missing); err != nil {
		return err
	}
	changedDirs := map[string]bool{}
	for _, name := range slices.Concat(gone, missing) {
		changedDirs[transfer.Parent(name)], changedDirs[name] = true, true
	}
	return v.syncDirs(root, maps.Keys(changedDirs))
}

// createAll takes each directory before what it holds.
func (v *Version) createAll(root *os.Root, names []string) error {
	var mu sync.Mutex
	var writes errgroup.Group
	writes.SetLimit(parallelWrites)
	for _, name := range names {
		n, target := v.tree[name], path.Join(v.name, name)
		if n.Dir {
			if err := root.Mkdir(target, 0o777); err != nil {
				return cmp.Or(explain(name, err), writes.Wait())
			}
			continue
		}
		writes.Go(func() error {
			info, err := create(root, target, n.Data)
			if err != nil {
				return explain(name, err)
			}
			mu.Lock()
			defer mu.Unlock()
			v.files[name] = stampOf(info)
			return nil
		})
	}
	return writes.Wait()
}

// syncDirs passes over the names that are not directories of the version.
func (v *Version) syncDirs(root *os.Root, names iter.Seq[string]) error {
	var syncs errgroup.Group
	syncs.SetLimit(parallelWrites)
	for name := range names {
		if v.tree[name].Dir {
			syncs.Go(func() error { return syncDir(root, path.Join(v.name, name)) })
		}
	}
	return syncs.Wait()
}

func emptyVersion() *Version { return &Version{tree: transfer.New(), files: map[string]stamp{}} }

func create(root *os.Root, name string, data []byte) (fs.FileInfo, error) {
	file, err := root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return nil, err
	}
	_, writeErr := file.Write(data)
	info, statErr := file.Stat()
	return info, cmp.Or(writeErr, statErr, fsutil.SyncAndClose(file))
}

// explain is for an error in a new directory, where a name can only exist because the file system takes it for another.
func explain(name string, err error) error {
	if errors.Is(err, fs.ErrExist) {
		return refuse(name, "this file system cannot tell it from another name")
	}
	return err
}

func syncDir(root *os.Root, name string) error {
	return fsutil.SyncDir(filepath.Join(root.Name(), name))
}

func openFolder(dir string) (*os.Root, error) {
	if dir == "" {
		return nil, wire.Errorf(wire.Code_INVALID_ARGUMENT, "the folder's name is empty")
	}
	dir, err := filepath.Abs(dir)
	if err == nil {
		err = os.MkdirAll(dir, 0o777)
	}
	if err != nil {
		return nil, err
	}
	return os.OpenRoot(dir)
}
