package mirror

import (
	"bytes"
	"encoding/json"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"
	"strings"

	"chubby/internal/transfer"
)

// madeName lists the copies. A name enters it before the copy is made, and leaves it after that is removed.
const madeName = transfer.SyncFolder + "/made"

// copies is a front of plain files and directories.
type copies struct{ root *os.Root }

func (c copies) made() (names map[string]bool, err error) {
	text, err := c.root.ReadFile(madeName)
	if errors.Is(err, fs.ErrNotExist) {
		return map[string]bool{}, nil
	} else if err != nil {
		return nil, err
	}
	return names, json.Unmarshal(text, &names)
}

func (c copies) live() (string, error) {
	name, err := c.root.ReadFile(currentName)
	return string(name), err
}

func (c copies) record(names map[string]bool) error {
	text, _ := json.Marshal(names) // cannot fail
	return c.write(madeName, text)
}

// write replaces a file in one step, unless it has the contents already.
func (c copies) write(name string, data []byte) error {
	if old, err := c.root.ReadFile(name); err == nil && bytes.Equal(old, data) {
		return nil
	}
	return replace(c.root, name, func(scratch string) error {
		_, err := create(c.root, scratch, data)
		return err
	})
}

func (c copies) admit(t transfer.Tree) error {
	made, err := c.made()
	if err != nil {
		return err
	}
	for _, name := range t.Names() {
		info, err := c.root.Lstat(name)
		if err != nil || made[name] || info.IsDir() && t[name].Dir {
			continue
		}
		// After a name's case has changed in the cell, this finds the copy under its old name.
		if !slices.ContainsFunc(slices.Collect(maps.Keys(made)), func(old string) bool { return strings.EqualFold(old, name) }) {
			return notOurs(name)
		}
	}
	return nil
}

func (c copies) publish(v *Version) error {
	made, err := c.made()
	if err != nil {
		return err
	}
	for _, name := range slices.Backward(slices.Sorted(maps.Keys(made))) {
		n, wanted := v.tree[name]
		info, err := c.root.Lstat(name)
		if err == nil && wanted && n.Dir == info.IsDir() {
			continue
		}
		// A directory stays if someone has put a file of their own in it.
		if err == nil {
			if err := c.root.Remove(name); err != nil && (wanted || !info.IsDir()) {
				return err
			}
		}
		delete(made, name)
	}
	names := v.tree.Names()
	for _, name := range names {
		if _, err := c.root.Lstat(name); err != nil {
			made[name] = true
		}
	}
	if err := c.record(made); err != nil {
		return err
	}
	for _, name := range names {
		if n := v.tree[name]; n.Dir {
			err = c.root.MkdirAll(name, 0o777)
		} else {
			err = c.write(name, n.Data)
		}
		if err != nil {
			return err
		}
	}
	return c.write(currentName, []byte(path.Base(v.name)))
}
