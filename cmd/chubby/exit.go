package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"syscall"

	"chubby/internal/wire"
)

// The exit codes of every command. Those above 1 are from sysexits.h.
const (
	exitNo          = 1
	exitUsage       = 64
	exitUnreachable = 69
	exitUnknown     = 75
	exitDenied      = 77
)

// exitStatus is an error that ends the process with that code and no message.
type exitStatus int

func (s exitStatus) Error() string { return fmt.Sprintf("exit status %d", int(s)) }

// signalStatus is the shell's exit status for a death by sig.
func signalStatus(sig os.Signal) exitStatus { return exitStatus(128 + sig.(syscall.Signal)) }

// usagef makes an error that exits as bad usage.
func usagef(format string, args ...any) error {
	return wire.Errorf(wire.Code_INVALID_ARGUMENT, format, args...)
}

func exitCode(err error) int {
	if status, ok := errors.AsType[exitStatus](err); ok {
		return int(status)
	}
	switch wire.CodeOf(err) {
	case wire.Code_OK:
		return 0
	case wire.Code_INVALID_ARGUMENT, wire.Code_LIMIT_EXCEEDED:
		return exitUsage
	case wire.Code_UNAVAILABLE, wire.Code_TIMEOUT:
		return exitUnreachable
	case wire.Code_LOCK_LOST, wire.Code_OUTCOME_UNKNOWN, wire.Code_SESSION_EXPIRED:
		return exitUnknown
	case wire.Code_PERMISSION_DENIED:
		return exitDenied
	}
	if errors.Is(err, fs.ErrPermission) {
		return exitDenied
	}
	return exitNo
}

// report tells the user of err, if there is anything to tell, and returns the exit code.
func report(err error) int {
	if failure, ok := errors.AsType[*fs.PathError](err); ok && failure.Path == os.Stdout.Name() && isBrokenPipe(err) {
		err = signalStatus(syscall.SIGPIPE)
	}
	if _, silent := errors.AsType[exitStatus](err); err != nil && !silent {
		for line := range strings.SplitSeq(err.Error(), "\n") {
			notef("%s", line)
		}
	}
	return exitCode(err)
}

// notef writes a one-line message to standard error.
func notef(format string, args ...any) {
	fmt.Fprintln(os.Stderr, "chubby:", printable(fmt.Sprintf(format, args...)))
}
