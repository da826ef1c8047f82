package daemon

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"chubby/internal/wire"
)

// A data folder holds the settings, a lock file and the member: everything that makes this
// daemon who it is. A member is built aside and takes its place by one rename.
const (
	lockFile     = "lock"
	memberDir    = "member"
	stagingDir   = "member.new"
	replacedDir  = "member.old"       // while a restore swaps the two
	setAsideDir  = "member.replaced-" // and the time: what a restore has replaced, until the operator deletes it
	claimFile    = "joining"          // while a join's outcome is unknown
	newFileEnd   = ".tmp"
	rejoinAdvice = "run `chubby members remove NAME` on another member, empty this folder, and join again with a new invitation"
)

// folder is a data folder that this process has to itself.
type folder struct {
	dir      string
	lock     *os.File
	created  []string // what did not exist before, innermost first
	setAside string   // where a replaced member has been put
}

// Prepared reports whether init, join or restore has made a member in dir.
func Prepared(dir string) bool {
	return exists(filepath.Join(dir, memberDir)) || exists(filepath.Join(dir, replacedDir))
}

// openFolder takes a folder that holds a member.
func openFolder(dir string) (*folder, error) {
	if _, err := os.ReadDir(dir); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, explainAccess(err)
	}
	switch {
	case Prepared(dir):
		return lockFolder(dir)
	case exists(filepath.Join(dir, claimFile)):
		return nil, wire.Errorf(wire.Code_NOT_FOUND, "the join in %s did not finish; run the same `chubby join` again", dir)
	}
	return nil, wire.Errorf(wire.Code_NOT_FOUND,
		"%s holds no member; found a new cell with `chubby init --data DIR`, or enter one with `chubby join TOKEN --data DIR`", dir)
}

// newFolder takes a folder that holds no member and nothing of anyone else's, and creates it if need be.
func newFolder(dir string) (*folder, error) {
	if err := checkVacant(dir); err != nil {
		return nil, err
	}
	var created []string
	for _, path := range []string{filepath.Join(dir, SettingsFile), filepath.Join(dir, lockFile)} {
		if !exists(path) {
			created = append(created, path)
		}
	}
	for path := filepath.Clean(dir); !exists(path) && path != filepath.Dir(path); path = filepath.Dir(path) {
		created = append(created, path)
	}
	if err := makePrivateDir(dir); err != nil {
		return nil, explainAccess(err)
	}
	f, err := lockFolder(dir)
	if err != nil {
		return nil, err
	}
	if err := checkVacant(dir); err != nil { // another process was quicker
		f.close()
		return nil, err
	}
	f.created = created
	return f, nil
}

func checkVacant(dir string) error {
	if Prepared(dir) {
		return wire.Errorf(wire.Code_ALREADY_EXISTS,
			"%s already holds a member; run it with `chubby serve --data DIR`, or choose another folder, or empty this one if that member was removed from its cell", dir)
	}
	entries, err := os.ReadDir(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return explainAccess(err)
	}
	ours := []string{lockFile, stagingDir, claimFile, claimFile + newFileEnd, SettingsFile, SettingsFile + newFileEnd, socketFile, rescueDir, "lost+found"}
	for _, entry := range entries {
		if !strings.HasPrefix(entry.Name(), setAsideDir) && !slices.Contains(ours, entry.Name()) {
			return wire.Errorf(wire.Code_NOT_EMPTY, "%s is not empty (it holds %q); choose an empty or new folder", dir, entry.Name())
		}
	}
	return nil
}

func lockFolder(dir string) (*folder, error) {
	lock, err := os.OpenFile(filepath.Join(dir, lockFile), os.O_CREATE|os.O_RDWR, 0o600)
	if err != nil {
		return nil, explainAccess(err)
	}
	f := &folder{dir: dir, lock: lock}
	busy, err := tryLock(lock)
	if busy {
		err = wire.Errorf(wire.Code_CONFLICT, "%s is in use by another chubby process; stop that one first, or choose another folder", dir)
	}
	if err == nil {
		err = f.tidy()
	}
	if err != nil {
		f.close()
		return nil, err
	}
	return f, nil
}

// tidy finishes a swap that was interrupted, and removes a member that was never finished.
func (f *folder) tidy() error {
	if exists(f.path(replacedDir)) && !exists(f.path(memberDir)) {
		whole := stagingDir
		if !exists(f.path(whole)) {
			whole = replacedDir
		}
		if err := os.Rename(f.path(whole), f.path(memberDir)); err != nil {
			return err
		}
		if err := syncDir(f.dir); err != nil {
			return err
		}
	}
	if exists(f.path(memberDir)) {
		if err := os.RemoveAll(f.path(claimFile)); err != nil {
			return err
		}
	}
	if exists(f.path(replacedDir)) {
		// The backup may turn out to be the wrong one, and this the only copy of the latest data.
		f.setAside = f.path(setAsideDir + time.Now().UTC().Format("20060102T150405.000Z"))
		if err := os.Rename(f.path(replacedDir), f.setAside); err != nil {
			return err
		}
	}
	return os.RemoveAll(f.path(stagingDir))
}

// install lets build fill a new member's folder, and puts that in place of the old one, if any.
// Whenever it is interrupted, the folder holds the old member or the whole new one.
func (f *folder) install(settings Settings, build func(dir string) error) error {
	staging := f.path(stagingDir)
	if err := os.Mkdir(staging, 0o700); err != nil {
		return err
	}
	if err := build(staging); err != nil {
		return errors.Join(err, os.RemoveAll(staging))
	}
	if err := f.saveSettings(settings); err != nil {
		return err
	}
	restrict(f.dir, settings.Socket == "" && settings.SocketGroup != "")
	if err := errors.Join(inheritOwner(f.dir), syncDir(staging)); err != nil {
		return err
	}
	if err := os.Rename(f.path(memberDir), f.path(replacedDir)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := os.Rename(staging, f.path(memberDir)); err != nil {
		return err
	}
	for _, path := range f.created {
		_ = syncDir(filepath.Dir(path)) // a parent may be closed to reading
	}
	if err := syncDir(f.dir); err != nil {
		return err
	}
	return f.tidy()
}

// saveSettings keeps a file that says the same already, and with it the operator's comments.
func (f *folder) saveSettings(settings Settings) error {
	if saved, err := LoadSettings(f.dir); err == nil && exists(f.path(SettingsFile)) && saved.equal(settings) {
		return nil
	}
	return settings.Save(f.dir)
}

// close lets go of the folder. One that never got a member is left as it was found.
func (f *folder) close() {
	if Prepared(f.dir) {
		f.created = nil
	} else if f.created != nil {
		_ = os.RemoveAll(f.path(stagingDir))
	}
	f.lock.Close()
	for _, path := range f.created {
		_ = os.Remove(path) // fails for a folder that keeps a claim
	}
}

func (f *folder) path(names ...string) string {
	return filepath.Join(append([]string{f.dir}, names...)...)
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

// replaceFile writes a private file durably. Readers see the old contents or the new.
func replaceFile(path string, data []byte) error {
	file, err := os.OpenFile(path+newFileEnd, os.O_CREATE|os.O_TRUNC|os.O_WRONLY, 0o600)
	if err != nil {
		return err
	}
	_, err = file.Write(data)
	if err = errors.Join(err, file.Sync(), file.Close()); err == nil {
		err = os.Rename(file.Name(), path)
	}
	if err != nil {
		_ = os.Remove(file.Name())
		return err
	}
	return syncDir(filepath.Dir(path))
}

func explainAccess(err error) error {
	if errors.Is(err, fs.ErrPermission) {
		return wire.Errorf(wire.Code_PERMISSION_DENIED, "%v; run this as the user who owns the data folder", err)
	}
	return fmt.Errorf("cannot use the data folder: %w", err)
}
