package raftstore

import (
	"os"
	"path/filepath"

	"golang.org/x/sys/windows"

	"chubby/internal/winfile"
)

// openDirect opens a file for block-aligned writes that bypass the system's cache.
func openDirect(path string) (file, error) {
	return os.OpenFile(path, os.O_WRONLY|windows.O_FILE_FLAG_NO_BUFFERING, 0)
}

func syncDir(dir string) error { return winfile.SyncDir(dir) }

// renameDurably renames within one folder.
func renameDurably(from, to string) error {
	if err := os.Rename(from, to); err != nil {
		return err
	}
	return syncDir(filepath.Dir(to))
}
