//go:build unix

package daemon

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
)

var diskFullErrors = []error{syscall.ENOSPC, syscall.EDQUOT}

// tryLock takes a lock that lasts until the file is closed or the process ends.
func tryLock(file *os.File) (busy bool, err error) {
	err = syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
	return errors.Is(err, syscall.EWOULDBLOCK), err
}

func makePrivateDir(dir string) error {
	if err := os.MkdirAll(filepath.Dir(filepath.Clean(dir)), 0o755); err != nil {
		return err
	}
	return os.MkdirAll(dir, 0o700)
}

// restrict closes a folder to other users, or leaves them only the way through to a socket.
func restrict(dir string, passable bool) {
	mode := os.FileMode(0o700)
	if passable {
		mode = 0o711
	}
	_ = os.Chmod(dir, mode) // a mounted volume may be another's; the member inside is private anyway
}

func syncDir(dir string) error {
	file, err := os.Open(dir)
	if err != nil {
		return err
	}
	return errors.Join(file.Sync(), file.Close())
}

// inheritOwner gives what root has written to the folder's owner, who will run the member.
func inheritOwner(dir string) error {
	info, err := os.Stat(dir)
	if err != nil || os.Geteuid() != 0 {
		return err
	}
	owner := info.Sys().(*syscall.Stat_t)
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	for _, name := range []string{lockFile, SettingsFile, stagingDir} {
		err = errors.Join(err, fs.WalkDir(root.FS(), name, func(path string, _ fs.DirEntry, err error) error {
			return errors.Join(err, root.Lchown(path, int(owner.Uid), int(owner.Gid)))
		}))
	}
	return err
}
