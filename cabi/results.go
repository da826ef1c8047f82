package main

/*
#include "call.h"

#include <string.h>

// Copies text for good. The copies are linked from a C variable, or a program's leak checker would report them.
static const char *keep_text(const char *text) {
	static struct kept { struct kept *next; char text[]; } *last;
	struct kept *kept = malloc(sizeof *kept + strlen(text) + 1);
	if (kept == NULL)
		return "";
	kept->next = __atomic_exchange_n(&last, kept, __ATOMIC_SEQ_CST);
	return strcpy(kept->text, text);
}
*/
import "C"

import (
	"sync"
	"unsafe"

	"chubby/client"
	"chubby/internal/wire"
)

// The functions here copy results into C memory. Each one named new... returns a block for chubby_free.

// block is the part of one C allocation that has not been filled yet. A result with pointers in it must be one
// allocation, so that one chubby_free frees it all. Structs and pointers are cut from the front, which keeps
// them aligned and puts the first at the allocation's address. Text is cut from the back.
type block []byte

// newBlock allocates zeroed memory.
func newBlock(size int) *block {
	memory := C.calloc(1, C.size_t(size))
	if memory == nil {
		refuse(wire.Code_LIMIT_EXCEEDED, "no memory for a result of %d bytes", size)
	}
	b := block(unsafe.Slice((*byte)(memory), size))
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

// list copies names as an array that ends in NULL.
func (b *block) list(names []string) **C.char {
	pointers := cut[*C.char](b, len(names)+1)
	for i, name := range names {
		pointers[i] = cutText(b, name)
	}
	return &pointers[0]
}

func newText[T string | []byte](data T) *C.char { return cutText(newBlock(len(data)+1), data) }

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

func putOptional[T any](result *T, value T) {
	if result != nil {
		*result = value
	}
}

func (f file) put(data **C.char, length *C.size_t, metadata *C.chubby_metadata) {
	*data = newText(f.data)
	putOptional(length, C.size_t(len(f.data)))
	putMetadata(metadata, f.stat)
}

// putMetadata fills an optional array.
func putMetadata(metadata *C.chubby_metadata, stats ...client.Stat) {
	if metadata == nil {
		return
	}
	out := unsafe.Slice(metadata, len(stats))
	for i, st := range stats {
		out[i] = metadataOf(&st)
	}
}

func metadataOf(st *client.Stat) C.chubby_metadata {
	return C.chubby_metadata{
		instance:       C.uint64_t(st.Instance),
		generation:     C.uint64_t(st.Generation),
		acl_generation: C.uint64_t(st.ACLGeneration),
		size:           C.uint64_t(st.Size),
		checksum:       C.uint32_t(st.Checksum),
		is_dir:         bit(st.IsDir),
		ephemeral:      bit(st.Ephemeral),
	}
}

// describe fills in whichever of its results are wanted.
func (f file) describe(data **C.char, details *C.chubby_details) {
	if data != nil {
		*data = newText(f.data)
	}
	putDetails(details, f.stat)
}

// putDetails fills an optional array.
func putDetails(details *C.chubby_details, stats ...client.Stat) {
	if details == nil {
		return
	}
	out := unsafe.Slice(details, len(stats))
	for i, st := range stats {
		out[i] = detailsOf(&st)
	}
}

func detailsOf(st *client.Stat) C.chubby_details {
	details := C.chubby_details{metadata: metadataOf(st), modified_by: staticName(st.ModifiedBy), owner: C.uint64_t(st.Owner)}
	if !st.Modified.IsZero() {
		details.modified_unix_ms = C.int64_t(st.Modified.UnixMilli())
	}
	return details
}

// staticNames has a C string for each principal that has been in a chubby_details, so that the struct needs no
// freeing. A cell has few principals.
var staticNames sync.Map

func staticName(name string) *C.char {
	text, known := staticNames.Load(name)
	if !known {
		text = C.keep_text((*C.char)(unsafe.Pointer(unsafe.StringData(name + "\x00"))))
		staticNames.Store(name, text) // two threads may each make one, which does no harm
	}
	return text.(*C.char) //nolint:forcetypeassert // nothing else is stored
}

func newACL(acl client.ACL) *C.chubby_acl_lists {
	b := newBlock(sizeOf[C.chubby_acl_lists](1) + listSize(acl.Read) + listSize(acl.Write) + listSize(acl.Admin))
	out := &cut[C.chubby_acl_lists](b, 1)[0]
	out.read, out.write, out.admin = b.list(acl.Read), b.list(acl.Write), b.list(acl.Admin)
	return out
}

func newRequests(requests []client.Request) *C.chubby_request {
	count := max(1, len(requests)) // an empty list needs an address too
	size := sizeOf[C.chubby_request](count)
	for _, r := range requests {
		size += len(r.Principal) + len(r.Host) + len(r.Note) + 3 // a NUL after each
	}
	b := newBlock(size)
	out := cut[C.chubby_request](b, count)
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
	return &out[0]
}

func newEvent(event *client.Event) *C.chubby_event {
	b := newBlock(sizeOf[C.chubby_event](1) + len(event.Path) + 1)
	out := &cut[C.chubby_event](b, 1)[0]
	out.kind = C.chubby_event_kind(event.Kind)
	out.path = cutText(b, event.Path)
	out.instance = C.uint64_t(event.Instance)
	return out
}
