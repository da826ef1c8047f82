package transfer

import (
	"fmt"
	"io/fs"
	"os"
	"path"

	"chubby/internal/wire"
)

// ReadFolder reads all that is not Ignored. It follows symbolic links that stay inside the folder, and refuses
// others: a link in a checkout must not publish a file from elsewhere on the host.
func ReadFolder(dir string) (Source, error) {
	if info, err := os.Stat(dir); err == nil && !info.IsDir() {
		return Source{}, wire.Errorf(wire.Code_INVALID_ARGUMENT, "%s is not a folder; for a tar archive give - and redirect it to standard input, and for one file use 'chubby put'", dir)
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return Source{}, err
	}
	defer root.Close()
	b := newBuilder()
	if err := b.addFolder(root.FS(), Top); err != nil {
		return Source{}, fmt.Errorf("cannot read %s: %w", dir, err)
	}
	return b.Source, nil
}

func (b *builder) addFolder(files fs.FS, dir string) error {
	entries, err := fs.ReadDir(files, path.Join(".", dir))
	for _, entry := range entries {
		if name := path.Join(dir, entry.Name()); err == nil && !b.leavesOut(name) {
			err = b.addEntry(files, name)
		}
	}
	return err
}

func (b *builder) addEntry(files fs.FS, name string) error {
	if err := b.admit(name, 0); err != nil {
		return err
	}
	info, err := fs.Stat(files, name)
	switch {
	case err != nil:
		return err
	case info.IsDir():
		b.Tree[name] = Node{Dir: true}
		return b.addFolder(files, name)
	case !info.Mode().IsRegular():
		return notAFile(name)
	}
	if err := b.admit(name, info.Size()); err != nil {
		return err
	}
	data, err := fs.ReadFile(files, name)
	b.Tree[name] = Node{Data: data}
	return err
}

func notAFile(name string) error {
	return wire.Errorf(wire.Code_INVALID_ARGUMENT, "%q is neither a file nor a directory, and the cell has nothing else", name)
}
