//go:build unix

package datadir

import (
	"errors"
	"io/fs"
	"os"
	"syscall"
)

// restrict closes a folder to other users. If it is passable, they may still reach the socket in it.
func restrict(dir string, passable bool) {
	mode := os.FileMode(0o700)
	if passable {
		mode = 0o711
	}
	_ = os.Chmod(dir, mode) // fails on a mounted volume that another user owns; the member inside is private anyway
}

// inheritOwner is for root restoring into the service's folder. It gives what root has written to the folder's
// owner, who will run the member.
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
