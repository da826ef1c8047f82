package mirror

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"io/fs"
	"os"
	"path"

	"chubby/internal/transfer"
)

// Export writes a tree into a folder as plain files. Like cp -r, it replaces files of the same name and leaves the
// others. All is written aside first, so a name that is refused or a disk that is full changes nothing.
func Export(dir string, t transfer.Tree) error {
	if err := checkNames(t, nil); err != nil {
		return err
	}
	root, err := openFolder(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	for _, name := range t.Names() {
		if info, err := root.Lstat(name); err == nil && (info.IsDir() != t[name].Dir || info.Mode()&^fs.ModeDir&fs.ModeType != 0) {
			return fmt.Errorf("%q is in the way, being a link or of another type; move it out of %s", name, dir)
		}
	}
	aside := &Version{name: asideName(), tree: t}
	if err := root.Mkdir(aside.name, 0o700); err != nil {
		return err
	}
	err = aside.write(root, emptyVersion())
	if err == nil {
		err = moveIn(root, aside)
	}
	return cmp.Or(err, root.RemoveAll(aside.name))
}

func asideName() string { return transfer.ExportPrefix + rand.Text() }

func moveIn(root *os.Root, v *Version) (err error) {
	for _, name := range v.tree.Names() {
		if v.tree[name].Dir {
			err = root.MkdirAll(name, 0o777)
		} else if err = keepMode(root, name, path.Join(v.name, name)); err == nil {
			err = root.Rename(path.Join(v.name, name), name)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// keepMode gives a replacement the mode of the file that it replaces, so that a private key stays private.
func keepMode(root *os.Root, name, replacement string) error {
	if old, err := root.Lstat(name); err == nil {
		return root.Chmod(replacement, old.Mode().Perm())
	}
	return nil
}
