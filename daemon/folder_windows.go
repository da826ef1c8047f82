package daemon

import (
	"errors"
	"os"

	"golang.org/x/sys/windows"

	"chubby/internal/winfile"
)

var diskFullErrors = []error{windows.ERROR_DISK_FULL, windows.ERROR_HANDLE_DISK_FULL}

// tryLock takes a lock that lasts until the file is closed or the process ends.
func tryLock(file *os.File) (busy bool, err error) {
	const flags = windows.LOCKFILE_EXCLUSIVE_LOCK | windows.LOCKFILE_FAIL_IMMEDIATELY
	err = windows.LockFileEx(windows.Handle(file.Fd()), flags, 0, 1, 0, new(windows.Overlapped))
	return errors.Is(err, windows.ERROR_LOCK_VIOLATION), err
}

// makePrivateDir opens a folder to this user, the system and administrators alone. One with an
// access list of its own keeps it, since that may name the service's account.
func makePrivateDir(dir string) error {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	access, err := winfile.Access(dir)
	if err != nil || !winfile.Inherits(access) {
		return err
	}
	return winfile.KeepPrivate(dir)
}

// restrict leaves the access list as makePrivateDir found or made it.
func restrict(string, bool) {}

func syncDir(dir string) error { return winfile.SyncDir(dir) }

// inheritOwner has nothing to do: new files inherit the folder's access list.
func inheritOwner(string) error { return nil }
