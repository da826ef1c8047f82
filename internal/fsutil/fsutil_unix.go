//go:build unix

package fsutil

import (
	"errors"
	"os"
	"path/filepath"
	"syscall"
)

const syncDirFlags = os.O_RDONLY

var diskFullErrors = []error{syscall.ENOSPC, syscall.EDQUOT}

// TryLock takes a lock that lasts until the file is closed or the process ends. It does not wait.
func TryLock(file *os.File) (busy bool, err error) {
	err = syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
	return errors.Is(err, syscall.EWOULDBLOCK), err
}

// MakePrivateDir makes a folder for this user alone, unless it exists. Missing parents are made open to all.
func MakePrivateDir(dir string) error {
	if err := os.MkdirAll(filepath.Dir(filepath.Clean(dir)), 0o755); err != nil {
		return err
	}
	return os.MkdirAll(dir, 0o700)
}

// Publish makes a file that a library has written durable, and readable by all whatever the umask.
func Publish(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(file.Chmod(0o644), SyncAndClose(file), SyncDir(filepath.Dir(path)))
}

// keepPrivate has nothing to do: a temporary file is made with mode 0600.
func keepPrivate(string) error { return nil }

func renameInSharedDir(from, to string) error { return Rename(from, to) }
