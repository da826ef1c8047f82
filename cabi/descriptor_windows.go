//go:build cgo

package main

import "golang.org/x/sys/windows"

// descriptor is a chubby_descriptor, and has its size. It is a flag that an event loop can wait on: a manual-reset event.
type descriptor windows.Handle

func newDescriptor() (descriptor, error) {
	event, err := windows.CreateEvent(nil, 1, 0, nil)
	return descriptor(event), err
}

func (d descriptor) set()   { _ = windows.SetEvent(windows.Handle(d)) }
func (d descriptor) clear() { _ = windows.ResetEvent(windows.Handle(d)) }
func (d descriptor) close() { _ = windows.CloseHandle(windows.Handle(d)) }
