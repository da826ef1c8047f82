package mirror

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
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
	files map[string]fs.FileInfo // as they were written
}

// write fills a version's empty directory, durably. Files that are as in last, which may be nil, are linked.
func (v *Version) write(root *os.Root, last *Version) error {
	var mu sync.Mutex
	var writes errgroup.Group
	writes.SetLimit(parallelWrites)
	v.files = map[string]fs.FileInfo{}
	for _, name := range v.tree.Names() {
		n, target := v.tree[name], path.Join(v.name, name)
		if n.Dir {
			if err := root.Mkdir(target, 0o777); err != nil {
				return cmp.Or(explain(name, err), writes.Wait())
			}
			continue
		}
		writes.Go(func() (err error) {
			info := last.link(root, name, n, target)
			if info == nil {
				info, err = create(root, target, n.Data)
			}
			mu.Lock()
			defer mu.Unlock()
			v.files[name] = info
			return explain(name, err)
		})
	}
	if err := writes.Wait(); err != nil {
		return err
	}
	for name, n := range v.tree {
		if n.Dir {
			writes.Go(func() error { return syncDir(root, path.Join(v.name, name)) })
		}
	}
	return writes.Wait()
}

// link gives a file of this version a second name, if it has the wanted contents and nobody has touched it.
func (v *Version) link(root *os.Root, name string, wanted transfer.Node, target string) fs.FileInfo {
	if v == nil || v.files[name] == nil || !v.tree[name].Same(wanted) {
		return nil
	}
	source, written := path.Join(v.name, name), v.files[name]
	now, err := root.Lstat(source)
	if err != nil || now.Size() != written.Size() || !now.ModTime().Equal(written.ModTime()) || root.Link(source, target) != nil {
		return nil
	}
	return written
}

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
