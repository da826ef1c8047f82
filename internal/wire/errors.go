package wire

import (
	"errors"
	"fmt"
	"strings"
)

// Errorf makes an error with a code. The message is always valid UTF-8.
func Errorf(code Code, format string, args ...any) *Error {
	return &Error{Code: code, Message: strings.ToValidUTF8(fmt.Sprintf(format, args...), "\uFFFD")}
}

func (e *Error) Error() string { return e.GetMessage() }

// Is matches errors by code. A busy lock is also a timeout.
func (e *Error) Is(target error) bool {
	t, ok := target.(*Error)
	return ok && (t.Code == e.Code || t.Code == Code_TIMEOUT && e.Code == Code_LOCK_BUSY)
}

// Err returns e as an error, and nil for a nil e.
func (e *Error) Err() error {
	if e == nil {
		return nil
	}
	return e
}

// CodeOf returns the code of err: OK for nil, and INTERNAL for an error that has none.
func CodeOf(err error) Code {
	if err == nil {
		return Code_OK
	}
	if e, ok := errors.AsType[*Error](err); ok {
		return e.Code
	}
	return Code_INTERNAL
}

// ToError gives any error the form that goes on the wire.
func ToError(err error) *Error {
	if err == nil {
		return nil
	}
	return Errorf(CodeOf(err), "%v", err)
}

// WhyFrozen explains a restored cell's first minute.
const WhyFrozen = "the cell was just restored, and grants no lock until the old leases have run out"

// Frozen is the error of a lock request that cannot wait for that minute to pass.
func Frozen(path string) *Error {
	return Errorf(Code_UNAVAILABLE, "nobody may hold the lock %q yet: %s", path, WhyFrozen)
}
