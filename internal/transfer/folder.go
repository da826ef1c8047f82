package transfer

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"

	"chubby/internal/wire"
)

// ReadFolder reads all that is not Ignored. It follows symbolic links that stay inside the folder, and refuses
// others: a link in a checkout must not publish a file from elsewhere on the host, or from its .git.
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
	if err := b.addFolder(root, Top); err != nil {
		return Source{}, fmt.Errorf("cannot read %s: %w", dir, err)
	}
	return b.Source, nil
}

func (b *builder) addFolder(root *os.Root, dir string) error {
	entries, err := fs.ReadDir(root.FS(), path.Join(".", dir))
	for _, entry := range entries {
		if name := path.Join(dir, entry.Name()); err == nil && !b.leavesOut(name) {
			err = b.addEntry(root, name, entry.Type() == fs.ModeSymlink)
		}
	}
	return err
}

func (b *builder) addEntry(root *os.Root, name string, isLink bool) error {
	if err := b.admit(name, 0); err != nil {
		return err
	}
	info, err := fs.Stat(root.FS(), name)
	if err == nil && isLink {
		err = checkLink(root.Name(), name)
	} else if isLink {
		err = brokenLink(root, name, err)
	}
	switch {
	case err != nil:
		return err
	case info.IsDir():
		b.Tree[name] = Node{Dir: true}
		return b.addFolder(root, name)
	case !info.Mode().IsRegular():
		return notAFile(name)
	}
	if err := b.admit(name, info.Size()); err != nil {
		return err
	}
	data, err := fs.ReadFile(root.FS(), name)
	b.Tree[name] = Node{Data: data}
	return err
}

// brokenLink explains why a link could not be followed: it dangles, loops or leaves the folder.
func brokenLink(root *os.Root, name string, cause error) error {
	target, _ := root.Readlink(name)
	if errors.Is(cause, fs.ErrNotExist) {
		return fmt.Errorf("the link %q leads to %q, which does not exist; mend or remove the link", name, target)
	}
	return fmt.Errorf("the link %q to %q cannot be followed inside the folder: %w", name, target, cmp.Or(errors.Unwrap(cause), cause))
}

// checkLink refuses a link into .git. Anyone who can commit can add one, and that is where a CI job's checkout has its token.
func checkLink(dir, name string) error {
	top, topErr := filepath.EvalSymlinks(dir)
	target, err := filepath.EvalSymlinks(filepath.Join(top, name))
	if err = cmp.Or(topErr, err); err == nil {
		target, err = filepath.Rel(top, target)
	}
	for part := range strings.SplitSeq(filepath.ToSlash(target), "/") {
		if strings.EqualFold(part, gitFolder) {
			return wire.Errorf(wire.Code_INVALID_ARGUMENT, "the link %q leads into .git, which may hold secrets; remove the link", name)
		}
	}
	return err
}

func notAFile(name string) error {
	return wire.Errorf(wire.Code_INVALID_ARGUMENT, "%q is neither a file nor a directory, and the cell has nothing else", name)
}
