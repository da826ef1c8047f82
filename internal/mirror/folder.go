// Package mirror writes subtrees into folders.
//
// A Folder changes from one whole version to the next. Each version has a directory of its own, which is
// complete and on disk before anyone is told of it, and never changes after that:
//
//	DIR/.chubby/41/cert.pem
//	DIR/.chubby/42/cert.pem
//	DIR/.chubby/current -> 42
//	DIR/cert.pem -> .chubby/current/cert.pem
//
// So renaming one link changes every file. Windows lets few users make links. There `current` is a file that
// names the version, and DIR has copies, which are replaced one by one.
//
// Versions share the files that have not changed, as hard links. Those are made ahead of time, in a spare.
//
// All goes through an os.Root, so no name and no link can lead out of the folder.
package mirror

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"chubby/internal/fsutil"
	"chubby/internal/transfer"
)

// Names from the folder.
const (
	lockName    = transfer.SyncFolder + "/lock"
	currentName = transfer.SyncFolder + "/current"
	scratchName = transfer.SyncFolder + "/scratch" // what is about to be renamed into place
)

// A reader may be in the middle of a version that has been replaced. So that stays for keepFor, or until there are
// keepAtMost newer ones.
const (
	keepFor    = 10 * time.Second
	keepAtMost = 32
)

// front is how the current version shows in the folder itself.
type front interface {
	// admit fails if a tree has the name of something that is not the front's own.
	admit(transfer.Tree) error
	publish(*Version) error
	// live returns what currentName has, which an earlier run may have put there: the name of a version's directory.
	live() (string, error)
}

// Folder is a folder that only this process syncs.
type Folder struct {
	root    *os.Root
	lock    *os.File
	front   front
	current *Version // nil until this process has published one
	spare   *spare   // or nil

	pruning  sync.WaitGroup
	pruneErr error // set by the goroutine of pruning
	closing  atomic.Bool
}

// Open makes the folder if need be. It leaves the version that is there in place.
func Open(dir string) (*Folder, error) { return open(dir, runtime.GOOS != "windows") }

func open(dir string, withLinks bool) (*Folder, error) {
	root, err := openFolder(dir)
	if err != nil {
		return nil, err
	}
	f := &Folder{root: root, front: copies{root}}
	if withLinks {
		f.front = &links{root: root}
	}
	if err := f.claim(); err != nil {
		f.Close()
		return nil, fmt.Errorf("cannot sync into %s: %w", dir, err)
	}
	return f, nil
}

func (f *Folder) claim() (err error) {
	if err := f.root.Mkdir(transfer.SyncFolder, 0o777); errors.Is(err, fs.ErrExist) {
		info, statErr := f.root.Lstat(transfer.SyncFolder)
		entries, _ := fs.ReadDir(f.root.FS(), transfer.SyncFolder)
		if _, lockErr := f.root.Lstat(lockName); statErr != nil || !info.IsDir() || len(entries) > 0 && lockErr != nil {
			return notOurs(transfer.SyncFolder)
		}
	} else if err != nil {
		return err
	}
	if f.lock, err = f.root.OpenFile(lockName, os.O_RDWR|os.O_CREATE, 0o600); err != nil {
		return err
	}
	busy, err := fsutil.TryLock(f.lock)
	if busy {
		return errors.New("another chubby sync is using it")
	}
	return err
}

// Close leaves the versions as they are.
func (f *Folder) Close() {
	f.closing.Store(true)
	if f.pruning.Wait(); f.spare != nil {
		_ = f.root.RemoveAll(spareName)
	}
	_ = f.lock.Close()
	_ = f.root.Close()
}

// Current returns the last version that Update published, or nil.
func (f *Folder) Current() *Version { return f.current }

// Has reports whether a version, which may be nil, has the names and contents of a tree.
func (v *Version) Has(t transfer.Tree) bool { return v != nil && v.tree.Same(t) }

// Update writes a tree as a new version, and publishes that if check accepts it.
func (f *Folder) Update(t transfer.Tree, check func(*Version) error) error {
	base := cmp.Or(f.current, emptyVersion())
	if err := checkNames(t, base.tree); err != nil {
		return err
	}
	if err := f.front.admit(t); err != nil {
		return err
	}
	name, err := f.nextName()
	if err != nil {
		return err
	}
	v := &Version{name: name, tree: t}
	v.Dir = filepath.Join(f.root.Name(), v.name)
	old, err := f.useSpare(base, v.name)
	if err != nil {
		return err
	}
	if err = cmp.Or(v.recordNames(f.root), v.write(f.root, old), syncDir(f.root, transfer.SyncFolder)); err == nil {
		err = check(v)
	}
	if err == nil {
		err = f.front.admit(t) // again, since the check may have taken long
	}
	if err != nil {
		return errors.Join(err, f.root.RemoveAll(v.name), f.root.RemoveAll(v.name+namesSuffix))
	}
	f.current = nil // if publishing fails half-way, no tree may count as being there
	if err := f.front.publish(v); err != nil {
		return err
	}
	f.current = v
	return nil
}

// nextName names the next version, after removing any that a failure or a kill has kept from going live. Each retry
// would otherwise leave a copy of the tree.
func (f *Folder) nextName() (string, error) {
	published, unpublished, err := f.versions()
	for _, number := range unpublished {
		err = cmp.Or(err, removeVersion(f.root, versionName(number)))
	}
	for number := slices.Max(append(published, 0)) + 1; ; number++ {
		if _, free := f.root.Lstat(versionName(number) + keptSuffix); free != nil {
			return versionName(number), err
		}
	}
}

// versions divides the numbers of those on disk, oldest first, after that of the live one.
func (f *Folder) versions() (published, unpublished []int, err error) {
	numbers, err := versionNumbers(f.root)
	if err != nil {
		return nil, nil, err
	}
	live, err := f.front.live()
	if errors.Is(err, fs.ErrNotExist) {
		return nil, numbers, nil
	}
	if last := slices.IndexFunc(numbers, func(number int) bool { return strconv.Itoa(number) == live }); last >= 0 {
		return numbers[: last+1 : last+1], numbers[last+1:], nil
	}
	return numbers, nil, nil // somebody has changed it, and the next version puts that right
}

// useSpare renames the spare, which it first makes of base if there is none, and returns what is in it.
func (f *Folder) useSpare(base *Version, name string) (_ *Version, err error) {
	s := f.spare
	f.spare = nil
	if _, missing := f.root.Lstat(spareName); s == nil || missing != nil {
		if s, err = newSpare(f.root, base); err != nil {
			return nil, err
		}
	}
	s.forgetTouched(f.root)
	// Prune takes a version's time for that at which the one before was replaced.
	if err := f.root.Chtimes(spareName, time.Time{}, time.Now()); err != nil {
		return nil, err
	}
	return &s.Version, f.root.Rename(spareName, name)
}

// Prepare does now what it can of the next Update's work.
func (f *Folder) Prepare() (err error) {
	if f.current == nil || f.spare != nil {
		return nil
	}
	s, err := newSpare(f.root, f.current)
	if err == nil {
		f.spare = s
		_ = f.front.admit(f.current.tree) // for what the front remembers of it
	}
	return err
}

// Prune removes the versions that readers have had time to leave.
func (f *Folder) Prune() error { return errors.Join(f.StartPruning(), f.awaitPruning()) }

// StartPruning is Prune in the background, so that a change need not wait for it. It first waits for the last
// such call's work, and returns any error in that.
func (f *Folder) StartPruning() error {
	earlier := f.awaitPruning()
	expired, err := f.expired()
	f.pruning.Go(func() {
		for _, version := range expired {
			if f.pruneErr == nil && !f.closing.Load() {
				f.pruneErr = removeVersion(f.root, version)
			}
		}
	})
	return cmp.Or(earlier, err)
}

func (f *Folder) awaitPruning() (err error) {
	f.pruning.Wait()
	err, f.pruneErr = f.pruneErr, nil
	return err
}

func (f *Folder) expired() (versions []string, err error) {
	numbers, _, err := f.versions()
	if err != nil {
		return nil, err
	}
	for i := 0; i < len(numbers)-2; i++ { // never the current one, or that before it
		next, err := f.root.Lstat(versionName(numbers[i+1]))
		if err == nil && len(numbers)-i <= keepAtMost && time.Since(next.ModTime()).Abs() < keepFor {
			break
		}
		versions = append(versions, versionName(numbers[i]))
	}
	return versions, nil
}

func versionName(number int) string { return path.Join(transfer.SyncFolder, strconv.Itoa(number)) }

// versionNumbers lists the versions on disk, oldest first.
func versionNumbers(root *os.Root) (numbers []int, err error) {
	entries, err := fs.ReadDir(root.FS(), transfer.SyncFolder)
	for _, entry := range entries {
		if number, err := strconv.Atoi(entry.Name()); err == nil && entry.IsDir() {
			numbers = append(numbers, number)
		}
	}
	slices.Sort(numbers)
	return numbers, err
}

// replace puts what make has made under a scratch name in the place of name, in one step.
func replace(root *os.Root, name string, make func(scratch string) error) error {
	_ = root.Remove(scratchName) // a crash may have left it
	if err := make(scratchName); err != nil {
		return err
	}
	return root.Rename(scratchName, name)
}
