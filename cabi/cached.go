package main

// #include "call.h"
import "C"

import (
	"time"
	"unsafe"
)

// The calls here answer from the client's cache, or give errWouldBlock. A hit is one entry into Go, and
// allocates nothing in Go.

// cachedFile returns a file's contents, and fills in the optional metadata. nowNs is lease_clock_ns(), which C
// reads more cheaply than Go.
func cachedFile(c *call, path *C.char, nowNs C.int64_t, metadata *C.chubby_metadata) ([]byte, error) {
	s, now := connected(c), time.Duration(nowNs)
	if now == 0 {
		now = leaseClock()
	}
	data, st, hit, err := s.client.ReadCachedAt(borrow("path", path), now)
	if !hit {
		return nil, errWouldBlock
	}
	if err == nil {
		putMetadata(metadata, st)
	}
	return data, err
}

// readCached fills the caller's buffer if the file fits, and otherwise gives a new block.
func readCached(c *call, a *C.read_cached_args) error {
	data, err := cachedFile(c, a.path, a.now_ns, a.metadata)
	if !fill(a.buffer, a.capacity, data) {
		*a.data = newText(data)
	}
	*a.length = C.size_t(len(data))
	return err
}

// copyCached fills the caller's buffer if the file fits.
func copyCached(c *call, a *C.copy_cached_args) error {
	data, err := cachedFile(c, a.path, a.now_ns, a.metadata)
	fill(a.buffer, a.capacity, data)
	return err
}

func fill(buffer unsafe.Pointer, capacity C.size_t, data []byte) (fits bool) {
	if C.size_t(len(data)) > capacity {
		return false
	}
	copy(unsafe.Slice((*byte)(buffer), len(data)), data)
	return true
}

func statCached(c *call, a *C.stat_cached_args) error {
	st, hit, err := connected(c).client.StatCached(borrow("path", a.path))
	if !hit {
		return errWouldBlock
	}
	if err == nil {
		putMetadata(a.metadata, st)
	}
	return err
}

func describeCached(c *call, a *C.describe_cached_args) error {
	var f file
	var hit bool
	var err error
	if s, path := connected(c), borrow("path", a.path); a.data == nil {
		f.stat, hit, err = s.client.StatCached(path)
	} else {
		f.data, f.stat, hit, err = s.client.ReadCached(path)
	}
	if !hit {
		return errWouldBlock
	}
	if err == nil {
		f.describe(a.data, a.details)
	}
	return err
}
