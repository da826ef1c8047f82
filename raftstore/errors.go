package raftstore

import (
	"errors"
	"fmt"
)

var (
	// ErrNoStore means that Create has not been run on the folder.
	ErrNoStore = errors.New("no member's data in this folder")
	// ErrInUse means that the store is open already.
	ErrInUse = errors.New("the data folder is in use by another process")
	// ErrDamaged means that stored bytes are missing or are not those that were written.
	ErrDamaged = errors.New("the stored data is damaged")
	// ErrVersion means that a newer release wrote the store.
	ErrVersion = errors.New("the stored data has a newer format")

	errClosed = errors.New("the store is closed")
)

func damaged(format string, args ...any) error {
	return fmt.Errorf("%w: %s; to rejoin, remove this member from the cell (chubby members remove NAME), "+
		"empty its data folder and run chubby join", ErrDamaged, fmt.Sprintf(format, args...))
}
