package mirror

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path"
	"strings"

	"chubby/internal/transfer"
)

// links is a front of symbolic links, one for each name at the top of the tree. Its own are known by where they lead.
type links struct{ root *os.Root }

func linkTarget(name string) string { return currentName + "/" + name }

func (l links) owns(name string) bool {
	target, err := l.root.Readlink(name)
	return err == nil && target == linkTarget(name)
}

// list returns the names in the folder, and whether each is this front's.
func (l links) list() (map[string]bool, error) {
	entries, err := fs.ReadDir(l.root.FS(), ".")
	owned := make(map[string]bool, len(entries))
	for _, entry := range entries {
		owned[entry.Name()] = entry.Type() == fs.ModeSymlink && l.owns(entry.Name())
	}
	return owned, err
}

func (l links) admit(t transfer.Tree) error {
	owned, err := l.list()
	for name, ours := range owned {
		if _, wanted := t[name]; wanted && !ours {
			return notOurs(name)
		}
	}
	return err
}

// publish makes the new names before the switch, and removes the old ones after it. Such a link leads nowhere, so
// to whoever opens them, files come and go at the switch too.
func (l links) publish(v *Version) error {
	owned, err := l.list()
	if err != nil {
		return err
	}
	for name := range v.tree {
		if name == transfer.Top || strings.Contains(name, "/") || owned[name] {
			continue
		}
		if err := l.root.Symlink(linkTarget(name), name); errors.Is(err, fs.ErrExist) {
			return notOurs(name)
		} else if err != nil {
			return err
		}
	}
	if err := replace(l.root, currentName, func(scratch string) error { return l.root.Symlink(path.Base(v.name), scratch) }); err != nil {
		return err
	}
	for name, ours := range owned {
		if _, wanted := v.tree[name]; ours && !wanted {
			err = cmp.Or(err, l.root.Remove(name))
		}
	}
	return cmp.Or(err, syncDir(l.root, transfer.SyncFolder), syncDir(l.root, "."))
}
