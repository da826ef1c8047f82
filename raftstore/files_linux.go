package raftstore

import (
	"errors"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

// directFile syncs data alone: the journal's size and blocks never change.
type directFile struct{ *os.File }

// openDirect opens a file for block-aligned reads and writes that bypass the page cache, where the
// file system allows that.
func openDirect(path string) (file, error) {
	f, err := os.OpenFile(path, os.O_RDWR|syscall.O_DIRECT, 0)
	if errors.Is(err, syscall.EINVAL) {
		f, err = os.OpenFile(path, os.O_RDWR, 0)
	}
	return directFile{f}, err
}

func (f directFile) Sync() error {
	for {
		if err := syscall.Fdatasync(int(f.Fd())); !errors.Is(err, syscall.EINTR) {
			return os.NewSyscallError("fdatasync", err)
		}
	}
}

const openFilesCanVanish = true

// identify does not ask for the file's times. Once they have been read, Linux 6.13 and later record
// the exact time of the next write, which makes each write to the journal take half as long again.
func identify(path string) (fileID, error) {
	var x unix.Statx_t
	err := unix.Statx(unix.AT_FDCWD, path, 0, unix.STATX_INO|unix.STATX_SIZE, &x)
	if errors.Is(err, unix.ENOSYS) || errors.Is(err, unix.EPERM) { // before Linux 4.11, or in a container of that age
		var stat unix.Stat_t
		err = unix.Stat(path, &stat)
		return fileID{stat.Dev, stat.Ino, stat.Size}, err
	}
	return fileID{unix.Mkdev(x.Dev_major, x.Dev_minor), x.Ino, int64(x.Size)}, err
}
