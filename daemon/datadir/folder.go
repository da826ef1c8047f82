// Package datadir is a member's data folder: its lock, its layout, and the identity in it.
//
//	chubby.toml            the settings
//	lock                   locked by the one process that uses the folder
//	member/                all that makes this daemon who it is: a MemberDir
//	member.new/            a member that is being built
//	member.old/            the member that a restore replaces, during the swap
//	member.replaced-TIME/  that member afterwards, until the operator deletes it
//	joining                the claim of a join whose outcome is not known yet
//	secret, name           what `service install` keeps for a member that a secret makes
//	rescue/                the state of a replica that lost its files
//	chubby.sock            the local socket, unless the settings name another
//
// A member is built aside and takes its place by a rename, so a crash never leaves half of one.
package datadir

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"chubby/daemon/config"
	"chubby/internal/fsutil"
	"chubby/internal/wire"
)

const (
	lockFile    = "lock"
	memberDir   = "member"
	stagingDir  = "member.new"
	replacedDir = "member.old"
	setAsideDir = "member.replaced-"
	claimFile   = "joining"
	socketFile  = "chubby.sock"
	secretFile  = "secret"
	nameFile    = "name"

	// RescueDir is where package rescue writes, within a data folder.
	RescueDir = "rescue"
	// RejoinAdvice says how to replace a member whose folder is damaged.
	RejoinAdvice = "run `chubby members remove NAME` on another member, empty this folder, and join again with a new invitation"
)

// Folder is a data folder that this process has to itself, until Close.
type Folder struct {
	dir      string
	lock     *os.File
	created  []string // what did not exist before Create, innermost first
	setAside string
}

// Prepared reports whether init, join or restore has made a member in dir.
func Prepared(dir string) bool {
	return exists(filepath.Join(dir, memberDir)) || exists(filepath.Join(dir, replacedDir))
}

// Open takes a folder that holds a member.
func Open(dir string) (*Folder, error) {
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
		"%s holds no member; found a new cell with `chubby init --data DIR`, or enter one with `chubby join TOKEN --data DIR`, or give --secret-file and --seeds", dir)
}

// Create takes a folder that holds no member and nothing of anyone else's, and creates it if need be.
func Create(dir string) (*Folder, error) {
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
	if err := fsutil.MakePrivateDir(dir); err != nil {
		return nil, explainAccess(err)
	}
	f, err := lockFolder(dir)
	if err != nil {
		return nil, err
	}
	if err := checkVacant(dir); err != nil { // another process was quicker
		f.Close()
		return nil, err
	}
	f.created = created
	return f, nil
}

// OpenOrCreate is Open if the folder holds a member, and otherwise Create.
func OpenOrCreate(dir string) (*Folder, error) {
	if Prepared(dir) {
		return lockFolder(dir)
	}
	return Create(dir)
}

// Member returns where the folder's member is, or will be.
func (f *Folder) Member() MemberDir { return MemberDir(f.path(memberDir)) }

// SetAside returns where Install has put the member that it replaced, or "".
func (f *Folder) SetAside() string { return f.setAside }

func checkVacant(dir string) error {
	if Prepared(dir) {
		return wire.Errorf(wire.Code_ALREADY_EXISTS,
			"%s already holds a member; run it with `chubby serve --data DIR`, or choose another folder, or empty this one if that member was removed from its cell", dir)
	}
	entries, err := os.ReadDir(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return explainAccess(err)
	}
	ours := []string{lockFile, stagingDir, claimFile, claimFile + fsutil.TempSuffix, SettingsFile, SettingsFile + fsutil.TempSuffix, socketFile, RescueDir, "lost+found",
		secretFile, secretFile + fsutil.TempSuffix, nameFile, nameFile + fsutil.TempSuffix}
	for _, entry := range entries {
		if !strings.HasPrefix(entry.Name(), setAsideDir) && !slices.Contains(ours, entry.Name()) {
			return wire.Errorf(wire.Code_NOT_EMPTY, "%s is not empty (it holds %q); choose an empty or new folder", dir, entry.Name())
		}
	}
	return nil
}

func lockFolder(dir string) (*Folder, error) {
	lock, err := os.OpenFile(filepath.Join(dir, lockFile), os.O_CREATE|os.O_RDWR, 0o600)
	if err != nil {
		return nil, explainAccess(err)
	}
	f := &Folder{dir: dir, lock: lock}
	busy, err := fsutil.TryLock(lock)
	if busy {
		err = wire.Errorf(wire.Code_CONFLICT, "%s is in use by another chubby process; stop that one first, or choose another folder", dir)
	}
	if err == nil {
		err = f.tidy()
	}
	if err != nil {
		f.Close()
		return nil, err
	}
	return f, nil
}

// tidy cleans up after Install, whether that finished or was interrupted.
//
// Install renames the old member to member.old, and then the new one to member. A crash between the two leaves
// no member. The new one is whole by then, so it takes its place.
func (f *Folder) tidy() error {
	if exists(f.path(replacedDir)) && !exists(f.path(memberDir)) {
		whole := stagingDir
		if !exists(f.path(whole)) {
			whole = replacedDir
		}
		if err := fsutil.Rename(f.path(whole), f.path(memberDir)); err != nil {
			return err
		}
	}
	if exists(f.path(memberDir)) {
		if err := os.RemoveAll(f.path(claimFile)); err != nil {
			return err
		}
	}
	if exists(f.path(replacedDir)) {
		// The old member is kept. If the wrong backup was restored, it may have the only copy of the latest data.
		f.setAside = f.path(setAsideDir + time.Now().UTC().Format("20060102T150405.000Z"))
		if err := os.Rename(f.path(replacedDir), f.setAside); err != nil {
			return err
		}
	}
	return errors.Join(os.RemoveAll(f.path(stagingDir)), f.finishErasing())
}

// Install lets build fill a new member's folder, and puts that in place of the old one, if any.
// Whenever it is interrupted, the folder holds the old member or the whole new one.
func (f *Folder) Install(settings config.Settings, build func(MemberDir) error) error {
	staging := f.path(stagingDir)
	if err := os.Mkdir(staging, 0o700); err != nil {
		return err
	}
	if err := build(MemberDir(staging)); err != nil {
		return errors.Join(err, os.RemoveAll(staging))
	}
	if err := f.saveSettings(settings); err != nil {
		return err
	}
	f.Restrict(settings)
	if err := errors.Join(inheritOwner(f.dir), fsutil.SyncDir(staging)); err != nil {
		return err
	}
	if err := os.Rename(f.path(memberDir), f.path(replacedDir)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := os.Rename(staging, f.path(memberDir)); err != nil {
		return err
	}
	for _, path := range f.created {
		_ = fsutil.SyncDir(filepath.Dir(path)) // this user may not be allowed to open the parent
	}
	if err := fsutil.SyncDir(f.dir); err != nil {
		return err
	}
	return f.tidy()
}

// Restrict closes the folder to other users, but for a socket in it that the settings open to a group.
func (f *Folder) Restrict(settings config.Settings) {
	restrict(f.dir, settings.Socket == "" && settings.SocketGroup != "")
}

// Close lets go of the folder. One that never got a member is left as it was found.
func (f *Folder) Close() {
	if Prepared(f.dir) {
		f.created = nil
	} else if f.created != nil {
		_ = os.RemoveAll(f.path(stagingDir))
	}
	f.lock.Close()
	for _, path := range f.created {
		_ = os.Remove(path) // fails for a folder that still has the claim of an unfinished join
	}
}

func (f *Folder) path(names ...string) string {
	return filepath.Join(append([]string{f.dir}, names...)...)
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

func explainAccess(err error) error {
	if errors.Is(err, fs.ErrPermission) {
		return wire.Errorf(wire.Code_PERMISSION_DENIED, "%v; run this as the user who owns the data folder", err)
	}
	return fmt.Errorf("cannot use the data folder: %w", err)
}
