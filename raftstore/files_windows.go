package raftstore

import (
	"os"

	"golang.org/x/sys/windows"
)

// openDirect opens a file for block-aligned writes that bypass the system's cache.
func openDirect(path string) (file, error) {
	return os.OpenFile(path, os.O_WRONLY|windows.O_FILE_FLAG_NO_BUFFERING, 0)
}

// syncDir has nothing to do: NTFS logs names in order, and renameDurably flushes that log.
func syncDir(string) error { return nil }

// renameDurably renames within one folder.
func renameDurably(from, to string) error {
	from16, err := windows.UTF16PtrFromString(from)
	if err != nil {
		return err
	}
	to16, err := windows.UTF16PtrFromString(to)
	if err != nil {
		return err
	}
	if err := windows.MoveFileEx(from16, to16, windows.MOVEFILE_WRITE_THROUGH); err != nil {
		return &os.LinkError{Op: "rename", Old: from, New: to, Err: err}
	}
	return nil
}
