package fsutil

import (
	"errors"
	"os"

	"golang.org/x/sys/windows"

	"chubby/internal/winfile"
)

// Windows flushes only a folder that is open for writing.
const syncDirFlags = os.O_WRONLY | windows.O_FILE_FLAG_BACKUP_SEMANTICS

var diskFullErrors = []error{windows.ERROR_DISK_FULL, windows.ERROR_HANDLE_DISK_FULL, windows.ERROR_DISK_QUOTA_EXCEEDED}

// TryLock takes a lock that lasts until the file is closed or the process ends. It does not wait.
func TryLock(file *os.File) (busy bool, err error) {
	const flags = windows.LOCKFILE_EXCLUSIVE_LOCK | windows.LOCKFILE_FAIL_IMMEDIATELY
	err = windows.LockFileEx(windows.Handle(file.Fd()), flags, 0, 1, 0, new(windows.Overlapped))
	return errors.Is(err, windows.ERROR_LOCK_VIOLATION), err
}

// MakePrivateDir makes a folder, and opens it to this user, the system and administrators alone. One
// that has an access list of its own keeps it, since that may name the service's account.
func MakePrivateDir(dir string) error {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	access, err := winfile.Access(dir)
	if err != nil || !winfile.Inherits(access) {
		return err
	}
	return winfile.KeepPrivate(dir)
}

func keepPrivate(path string) error { return winfile.KeepPrivate(path) }

// renameInSharedDir is for a user who may add files to a folder, but may not open the folder itself for
// writing, as SyncDir does. It has the rename written through instead.
func renameInSharedDir(from, to string) error {
	from16, fromErr := windows.UTF16PtrFromString(from)
	to16, toErr := windows.UTF16PtrFromString(to)
	if err := errors.Join(fromErr, toErr); err != nil {
		return err
	}
	return windows.MoveFileEx(from16, to16, windows.MOVEFILE_REPLACE_EXISTING|windows.MOVEFILE_WRITE_THROUGH)
}
