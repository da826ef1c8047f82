package datadir

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"syscall"
	"time"

	"chubby/internal/fsutil"
	"chubby/internal/wait"
	"chubby/raftstore"
)

const monitorInterval = time.Second

// lostError is a failure that IsLost reports, other than the store's own.
type lostError struct{ error }

func (e lostError) Unwrap() error { return e.error }

// IsLost reports whether an error means that the member could not start again from its folder,
// because files there were deleted, replaced or damaged.
func IsLost(err error) bool {
	_, lost := errors.AsType[lostError](err)
	return lost || errors.Is(err, raftstore.ErrLost) || errors.Is(err, raftstore.ErrDamaged)
}

// Monitor returns an error when the identity file is gone, another folder has taken this one's place, or ctx has
// ended. The store monitors its own files. The identity is the only other one that a start, or `chubby recover`,
// cannot do without.
func (d MemberDir) Monitor(ctx context.Context) error {
	folder, err := os.Open(string(d)) // while it is open, no new folder can get its inode number
	if err != nil {
		return explainAccess(err)
	}
	defer folder.Close()
	original, err := folder.Stat()
	if err != nil {
		return explainAccess(err)
	}
	for wait.Sleep(ctx, monitorInterval) {
		if _, err := os.Lstat(d.path(identityFile)); errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) {
			return lostError{fmt.Errorf("%s was deleted or moved", d.path(identityFile))}
		}
		if present, err := os.Stat(string(d)); err == nil && !os.SameFile(original, present) {
			return lostError{fmt.Errorf("%s was replaced", d)}
		}
	}
	return ctx.Err()
}

// AwaitSpace returns nil once a full disk has room for the replica again. It tries by opening the store,
// which empties the journal into the database, and so needs the space that a running replica would.
func (d MemberDir) AwaitSpace(ctx context.Context, memberID string) error {
	for wait.Sleep(ctx, monitorInterval) {
		store, err := d.OpenStore(memberID)
		if err == nil {
			err = store.Close()
		}
		if err == nil {
			return nil
		} else if !fsutil.IsDiskFull(err) {
			return err
		}
	}
	return ctx.Err()
}
