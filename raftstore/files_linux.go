package raftstore

import (
	"errors"
	"os"
	"path/filepath"
	"syscall"
)

// directFile syncs data alone: the journal's size and blocks never change.
type directFile struct{ *os.File }

// openDirect opens a file for block-aligned writes that bypass the page cache, where the
// file system allows that.
func openDirect(path string) (file, error) {
	f, err := os.OpenFile(path, os.O_WRONLY|syscall.O_DIRECT, 0)
	if errors.Is(err, syscall.EINVAL) {
		f, err = os.OpenFile(path, os.O_WRONLY, 0)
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

func syncDir(path string) error {
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	return syncAndClose(dir)
}

// renameDurably renames within one folder.
func renameDurably(from, to string) error {
	if err := os.Rename(from, to); err != nil {
		return err
	}
	return syncDir(filepath.Dir(to))
}
