package main

// #include "call.h"
import "C"

import (
	"unsafe"

	"chubby/client"
	"chubby/internal/wire"
)

// result is what an operation yields. It stays in Go's memory until it is taken.
type result struct {
	number   uint64
	data     []byte
	stats    []client.Stat
	names    []string
	acl      client.ACL
	requests []client.Request
	gained   child
}

func withStat(st client.Stat, err error) (result, error) {
	return result{stats: []client.Stat{st}}, err
}

func withData(data []byte, st client.Stat, err error) (result, error) {
	return result{data: data, stats: []client.Stat{st}}, err
}

func (r *result) deliver(c *call, yield C.enum_yield) {
	c.number = C.uint64_t(r.number)
	c.putMetadata(r.stats...)
	switch yield {
	case C.YIELD_DATA:
		putBytes(c, r.data)
	case C.YIELD_NAMES:
		c.newBlock(listSize(r.names)).list(r.names)
		c.count = C.size_t(len(r.names))
	case C.YIELD_ACL:
		c.putACL(r.acl)
	case C.YIELD_REQUESTS:
		c.putRequests(r.requests)
	}
}

// block is the unused middle of one C allocation. Structs and pointers are cut from its front,
// which keeps them aligned, and text from its back.
type block []byte

// newBlock allocates the call's result, zeroed.
func (c *call) newBlock(size int) *block {
	if c.block = C.calloc(1, C.size_t(size)+1); c.block == nil {
		refuse(wire.Code_LIMIT_EXCEEDED, "no memory for a result of %d bytes", size)
	}
	b := block(unsafe.Slice((*byte)(c.block), size))
	return &b
}

func sizeOf[T any](count int) int { return count * int(unsafe.Sizeof(*new(T))) }

func cut[T any](b *block, count int) []T {
	items := unsafe.Slice((*T)(unsafe.Pointer(unsafe.SliceData(*b))), count)
	*b = (*b)[sizeOf[T](count):]
	return items
}

// cutText copies s and a NUL.
func cutText[T string | []byte](b *block, s T) *C.char {
	start := len(*b) - len(s) - 1
	text := (*b)[start:]
	*b = (*b)[:start]
	copy(text, s)
	return (*C.char)(unsafe.Pointer(&text[0]))
}

func listSize(names []string) int {
	size := sizeOf[*C.char](len(names) + 1)
	for _, name := range names {
		size += len(name) + 1
	}
	return size
}

func (b *block) list(names []string) **C.char {
	pointers := cut[*C.char](b, len(names)+1)
	for i, name := range names {
		pointers[i] = cutText(b, name)
	}
	return &pointers[0]
}

func putBytes[T string | []byte](c *call, data T) {
	cutText(c.newBlock(len(data)+1), data)
	c.count = C.size_t(len(data))
}

// setDetail leaves the detail out if there is no memory for it.
func (c *call) setDetail(message string) {
	if p := C.calloc(1, C.size_t(len(message)+1)); p != nil {
		copy(unsafe.Slice((*byte)(p), len(message)), message)
		c.detail = (*C.char)(p)
	}
}

func bit(b bool) C.uint8_t {
	if b {
		return 1
	}
	return 0
}

func (c *call) putMetadata(stats ...client.Stat) {
	if c.metadata == nil {
		return
	}
	out := unsafe.Slice(c.metadata, len(stats))
	for i, st := range stats {
		out[i] = C.chubby_metadata{
			instance:       C.uint64_t(st.Instance),
			generation:     C.uint64_t(st.Generation),
			acl_generation: C.uint64_t(st.ACLGeneration),
			size:           C.uint64_t(st.Size),
			checksum:       C.uint32_t(st.Checksum),
			is_dir:         bit(st.IsDir),
			ephemeral:      bit(st.Ephemeral),
		}
	}
}

func (c *call) putACL(acl client.ACL) {
	b := c.newBlock(sizeOf[C.chubby_acl_lists](1) + listSize(acl.Read) + listSize(acl.Write) + listSize(acl.Admin))
	out := &cut[C.chubby_acl_lists](b, 1)[0]
	out.read, out.write, out.admin = b.list(acl.Read), b.list(acl.Write), b.list(acl.Admin)
}

func (c *call) putRequests(requests []client.Request) {
	size := sizeOf[C.chubby_request](len(requests))
	for _, r := range requests {
		size += len(r.Principal) + len(r.Host) + len(r.Note) + 3
	}
	b := c.newBlock(size)
	out := cut[C.chubby_request](b, len(requests))
	for i, r := range requests {
		out[i] = C.chubby_request{
			session:       C.uint64_t(r.Session),
			token:         C.uint64_t(r.Token),
			principal:     cutText(b, r.Principal),
			host:          cutText(b, r.Host),
			note:          cutText(b, r.Note),
			note_length:   C.size_t(len(r.Note)),
			since_unix_ms: C.int64_t(r.Since.UnixMilli()),
			pid:           C.uint32_t(r.PID),
			limit:         C.uint32_t(r.Limit),
			shared:        bit(r.Shared),
			broken:        bit(r.Broken),
		}
	}
	c.count = C.size_t(len(requests))
}

func (c *call) putEvent(event *client.Event) {
	b := c.newBlock(sizeOf[C.chubby_event](1) + len(event.Path) + 1)
	out := &cut[C.chubby_event](b, 1)[0]
	out.kind = C.chubby_event_kind(event.Kind)
	out.path = cutText(b, event.Path)
	out.instance = C.uint64_t(event.Instance)
}
