package raftstore

import (
	"errors"
	"os"

	"golang.org/x/sys/windows"
)

// openDirect opens a file for block-aligned reads and writes that bypass the system's cache.
func openDirect(path string) (file, error) {
	return os.OpenFile(path, os.O_RDWR|windows.O_FILE_FLAG_NO_BUFFERING, 0)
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
