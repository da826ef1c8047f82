package mirror

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path"
	"strings"
	"time"

	"chubby/internal/transfer"
)

// links is a front of symbolic links, one for each name at the top of the tree. Its own are known by where they lead.
type links struct {
	root *os.Root

	// The last listing holds for as long as the folder has that time of modification. It saves reading every link at
	// each change. If it is ever wrong, a refusal is missed, but nothing is replaced or removed on its word.
	listing  map[string]bool
	listedAt time.Time
}

// timeGrain covers a tick of the clock that stamps files. Two changes within one may leave the same time.
const timeGrain = 20 * time.Millisecond

func linkTarget(name string) string { return currentName + "/" + name }

func (l *links) owns(name string) bool {
	target, err := l.root.Readlink(name)
	return err == nil && target == linkTarget(name)
}

func (l *links) live() (string, error) { return l.root.Readlink(currentName) }

// list returns the names in the folder, and whether each is this front's.
func (l *links) list() (map[string]bool, error) {
	info, err := l.root.Stat(".")
	if err != nil {
		return nil, err
	} else if l.listing != nil && info.ModTime().Equal(l.listedAt) {
		return l.listing, nil
	}
	settled := time.Since(info.ModTime()) > timeGrain
	entries, err := fs.ReadDir(l.root.FS(), ".")
	owned := make(map[string]bool, len(entries))
	for _, entry := range entries {
		owned[entry.Name()] = entry.Type() == fs.ModeSymlink && l.owns(entry.Name())
	}
	if l.listing, l.listedAt = nil, info.ModTime(); settled && err == nil {
		l.listing = owned
	}
	return owned, err
}

func (l *links) admit(t transfer.Tree) error {
	owned, err := l.list()
	for name, ours := range owned {
		if ours {
			continue
		}
		if _, wanted := t[name]; wanted {
			return notOurs(name)
		}
	}
	return err
}

// publish makes the new names before the switch, and removes the old ones after it. Such a link leads nowhere, so
// to whoever opens them, files come and go at the switch too.
func (l *links) publish(v *Version) error {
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
		if _, wanted := v.tree[name]; ours && !wanted && l.owns(name) {
			err = cmp.Or(err, l.root.Remove(name))
		}
	}
	return cmp.Or(err, syncDir(l.root, transfer.SyncFolder), syncDir(l.root, "."))
}
