// Package sockerr tells why a socket call failed, on Linux and on Windows, which has error numbers of its own.
package sockerr

import (
	"errors"
	"syscall"
)

const (
	wsaAccessDenied      = syscall.Errno(10013)
	wsaAddressInUse      = syscall.Errno(10048)
	wsaConnectionRefused = syscall.Errno(10061)
)

// IsRefused reports whether a dial failed because nothing listens at the address.
func IsRefused(err error) bool {
	return errors.Is(err, syscall.ECONNREFUSED) || errors.Is(err, wsaConnectionRefused)
}

// IsInUse reports whether a port could not be opened because another program has it, or because IsReserved.
func IsInUse(err error) bool {
	return errors.Is(err, syscall.EADDRINUSE) || errors.Is(err, wsaAddressInUse) || IsReserved(err)
}

// IsReserved reports whether Windows keeps a port for something else, such as Hyper-V.
func IsReserved(err error) bool { return errors.Is(err, wsaAccessDenied) }
