package raftstore

import (
	"errors"
	"fmt"
	"strings"
	"syscall"
)

var (
	// ErrNoStore means that Create has not been run on the folder.
	ErrNoStore = errors.New("no member's data in this folder")
	// ErrInUse means that the store is open already.
	ErrInUse = errors.New("the data folder is in use by another process")
	// ErrDamaged means that stored bytes are missing or are not those that were written.
	ErrDamaged = errors.New("the stored data is damaged")
	// ErrLost means that a file was deleted or replaced while the store was open.
	ErrLost = errors.New("the store has lost a file")
	// ErrVersion means that a newer release wrote the store.
	ErrVersion = errors.New("the stored data has a newer format")

	errClosed = errors.New("the store is closed")
)

func damaged(format string, args ...any) error {
	return fmt.Errorf("%w: %s; to rejoin, remove this member from the cell (chubby members remove NAME), "+
		"empty its data folder and run chubby join", ErrDamaged, fmt.Sprintf(format, args...))
}

// lastErrno is past the numbers that Linux and Windows give to failures of files and memory.
const lastErrno = 2000

// restoreErrno gives an error of bbolt its number back. When bbolt cannot grow or map its file, it
// keeps only the system's text, and a full disk would then pass for a defect or for damage.
func restoreErrno(err error) error {
	if _, has := errors.AsType[syscall.Errno](err); has || err == nil {
		return err
	}
	for errno := syscall.Errno(1); errno <= lastErrno; errno++ {
		if context, found := strings.CutSuffix(err.Error(), ": "+errno.Error()); found {
			return fmt.Errorf("%s: %w", context, errno)
		}
	}
	return err
}
