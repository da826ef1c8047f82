package client

import (
	"context"
	"errors"

	"chubby/internal/wire"
)

// Error is the type of every error from this package. Its Code is a chubby_status of the C library.
type Error = wire.Error

// The kinds of Error, for errors.Is. ErrLockBusy is also an ErrTimeout.
var (
	ErrNotFound         = kind(wire.Code_NOT_FOUND, "not found")
	ErrAlreadyExists    = kind(wire.Code_ALREADY_EXISTS, "it already exists")
	ErrNotEmpty         = kind(wire.Code_NOT_EMPTY, "the directory is not empty")
	ErrConflict         = kind(wire.Code_CONFLICT, "the generation has changed")
	ErrTimeout          = kind(wire.Code_TIMEOUT, "timed out")
	ErrLockBusy         = kind(wire.Code_LOCK_BUSY, "the lock is busy")
	ErrLockLost         = kind(wire.Code_LOCK_LOST, "the lock was lost")
	ErrStaleSequencer   = kind(wire.Code_STALE_SEQUENCER, "the sequencer is stale")
	ErrSessionExpired   = kind(wire.Code_SESSION_EXPIRED, "the session has expired; connect again")
	ErrOutcomeUnknown   = kind(wire.Code_OUTCOME_UNKNOWN, "the outcome is unknown")
	ErrPermissionDenied = kind(wire.Code_PERMISSION_DENIED, "permission denied")
	ErrLimitExceeded    = kind(wire.Code_LIMIT_EXCEEDED, "past a limit")
	ErrInvalidArgument  = kind(wire.Code_INVALID_ARGUMENT, "invalid argument")
	ErrUnavailable      = kind(wire.Code_UNAVAILABLE, "the cell is unavailable")
	ErrCancelled        = kind(wire.Code_CANCELLED, "the call was cancelled")
	ErrClosed           = kind(wire.Code_CLOSED, "the session is closed")
)

// IsTransient reports whether the same call may succeed later: the error is an ErrTimeout, ErrUnavailable or
// ErrOutcomeUnknown. After the last, repeat only a change that does no harm if it is made twice.
func IsTransient(err error) bool {
	return errors.Is(err, ErrTimeout) || errors.Is(err, ErrUnavailable) || errors.Is(err, ErrOutcomeUnknown)
}

func kind(code wire.Code, message string) error { return &Error{Code: code, Message: message} }

// interrupted names why a context is done.
func interrupted(ctx context.Context) error {
	if errors.Is(ctx.Err(), context.DeadlineExceeded) {
		return ErrTimeout
	}
	return ErrCancelled
}

func outcomeUnknown(cause error) error {
	return wire.Errorf(wire.Code_OUTCOME_UNKNOWN, "the change may or may not have been made; read to find out (%v)", cause)
}
