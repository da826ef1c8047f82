package raftstore

import (
	"errors"
	"os"
	"path/filepath"

	"golang.org/x/sys/windows"

	"chubby/internal/winfile"
)

// openDirect opens a file for block-aligned reads and writes that bypass the system's cache.
func openDirect(path string) (file, error) {
	return os.OpenFile(path, os.O_RDWR|windows.O_FILE_FLAG_NO_BUFFERING, 0)
}

func syncDir(dir string) error { return winfile.SyncDir(dir) }

// renameDurably renames within one folder.
func renameDurably(from, to string) error {
	if err := os.Rename(from, to); err != nil {
		return err
	}
	return syncDir(filepath.Dir(to))
}

// openFilesCanVanish is false: Windows lets nobody delete or rename the open journal and database,
// or a folder above them. That leaves the snapshot, for which the check at intervals is enough.
const openFilesCanVanish = false

func identify(path string) (fileID, error) {
	info, err := os.Stat(path)
	if err != nil {
		return fileID{}, errors.Unwrap(err)
	}
	return fileID{sizeBytes: info.Size()}, nil
}
