//go:build cgo

package main

import "golang.org/x/sys/unix"

// descriptor is a chubby_descriptor, and has its size. It is a flag that an event loop can poll: an eventfd.
type descriptor int32

func newDescriptor() (descriptor, error) {
	fd, err := unix.Eventfd(0, unix.EFD_CLOEXEC|unix.EFD_NONBLOCK)
	return descriptor(fd), err
}

func (d descriptor) set()   { _, _ = unix.Write(int(d), []byte{1, 0, 0, 0, 0, 0, 0, 0}) }
func (d descriptor) clear() { _, _ = unix.Read(int(d), make([]byte, 8)) }
func (d descriptor) close() { _ = unix.Close(int(d)) }
