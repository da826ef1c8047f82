package main

import (
	"errors"

	"golang.org/x/sys/windows"

	"chubby/internal/winfile"
)

func keepPrivate(path string) error { return winfile.KeepPrivate(path) }

// renameDurably does not flush the folder, which the user may have no right to.
func renameDurably(from, to string) error {
	from16, fromErr := windows.UTF16PtrFromString(from)
	to16, toErr := windows.UTF16PtrFromString(to)
	if err := errors.Join(fromErr, toErr); err != nil {
		return err
	}
	return windows.MoveFileEx(from16, to16, windows.MOVEFILE_REPLACE_EXISTING|windows.MOVEFILE_WRITE_THROUGH)
}
