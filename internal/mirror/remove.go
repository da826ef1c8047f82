package mirror

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	"chubby/internal/transfer"
)

// DIR/sub leads into the current version, so a file that somebody puts there ends up among those of the version.
// To tell them apart, even in a later run, each version has a list of its own names beside it.
const (
	namesSuffix = ".names"
	keptSuffix  = ".kept" // for what is left of a version once its own names are gone
)

// recordNames does not wait for the disk: without the list, a version is only kept for longer.
func (v *Version) recordNames(root *os.Root) error {
	var list []byte
	for name := range v.tree {
		if name != transfer.Top {
			list = append(append(list, name...), 0)
		}
	}
	return root.WriteFile(v.name+namesSuffix, list, 0o666)
}

// removeVersion deletes what a version was written with, and sets aside anything else.
func removeVersion(root *os.Root, version string) error {
	list, err := root.ReadFile(version + namesSuffix)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	names := strings.Split(string(list), "\x00")
	names = names[:len(names)-1]
	slices.Sort(names)
	for _, name := range slices.Backward(names) {
		// ErrExist stands for a directory that is not empty.
		if err := root.Remove(path.Join(version, name)); err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, fs.ErrExist) {
			return err
		}
	}
	if err = root.Remove(version); errors.Is(err, fs.ErrExist) {
		err = root.Rename(version, version+keptSuffix)
	}
	if err != nil {
		return err
	}
	return root.RemoveAll(version + namesSuffix)
}
