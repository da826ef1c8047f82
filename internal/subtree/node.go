package subtree

import (
	"encoding/binary"
	"slices"

	"chubby/internal/wire"
)

// Node is a file or a directory. Nothing in it ever changes.
type Node struct {
	Path string
	Data []byte
	Stat
	Readers *wire.Principals // nil at a client
}

// Stat is wire.Stat as a plain value, without what follows from the rest.
type Stat struct {
	Instance, Generation, ACLGeneration, Owner uint64
	ModifiedUnixMs                             int64
	ModifiedBy                                 string
	Checksum                                   uint32
	IsDir                                      bool
}

// Version is wire.Stat.Revision.
func (s *Stat) Version() uint64 { return max(s.Generation, s.ACLGeneration) }

// Source is a subtree at one revision.
type Source interface {
	Root() string
	// Revision is 0 if nothing is at the root.
	Revision() uint64
	// Bytes returns about the memory that the subtree takes.
	Bytes() int
	Get(path string) (Node, bool)
	// Scan yields the nodes in some fixed order: those after a path that it has yielded, or with "" all.
	Scan(after string, yield func(Node) bool)
	// Freeze keeps the source as it is, whatever happens to the subtree.
	Freeze()
}

// A page is a run of records. Each begins with its kind and its path, which is the number of bytes that it shares
// with the path before, and the rest. Numbers are varints, and a text is its length and its bytes.
const (
	recordFile      = iota
	recordLargeFile // its contents are the Answer's data, which is sent without being copied
	recordDirectory
	recordRemoval     // of the one node
	recordDeepRemoval // of the node and all below it
)

// pageWriter encodes one page.
type pageWriter struct {
	answer       *wire.Answer
	records      []byte
	path, author string                      // of the record before
	lists        map[*wire.Principals]uint64 // their places in the page, from 1; nil unless they are sent
	listBytes    int
}

func (w *pageWriter) bytes() int { return len(w.records) + w.listBytes + len(w.answer.Data) }

func (w *pageWriter) numbers(numbers ...uint64) {
	for _, n := range numbers {
		w.records = binary.AppendUvarint(w.records, n)
	}
}

func (w *pageWriter) begin(kind uint64, path string) {
	shared := 0
	for shared < min(len(path), len(w.path)) && path[shared] == w.path[shared] {
		shared++
	}
	w.numbers(kind, uint64(shared), uint64(len(path)-shared))
	w.records, w.path = append(w.records, path[shared:]...), path
}

// node adds a node. Large contents that would take the page past its room make it the page's last.
func (w *pageWriter) node(n *Node, room int) {
	kind := uint64(recordFile)
	if n.IsDir {
		kind = recordDirectory
	} else if len(n.Data) >= wire.SmallBytes && w.bytes()+len(n.Data) > room {
		kind, w.answer.Data = recordLargeFile, n.Data
	}
	w.begin(kind, n.Path)
	w.numbers(n.Instance, n.Generation-n.Instance, n.ACLGeneration-n.Instance, n.Owner, uint64(n.ModifiedUnixMs), uint64(n.Checksum), w.placeOf(n.Readers))
	if n.ModifiedBy == w.author {
		w.numbers(0)
	} else {
		w.numbers(1, uint64(len(n.ModifiedBy)))
		w.records, w.author = append(w.records, n.ModifiedBy...), n.ModifiedBy
	}
	if kind == recordFile {
		w.numbers(uint64(len(n.Data)))
		w.records = append(w.records, n.Data...)
	}
}

func (w *pageWriter) placeOf(readers *wire.Principals) uint64 {
	if page := w.answer.Tree; w.lists != nil && w.lists[readers] == 0 {
		page.Lists, w.listBytes = append(page.Lists, readers), w.listBytes+readers.SizeVT()
		w.lists[readers] = uint64(len(page.Lists))
	}
	return w.lists[readers]
}

// pageReader decodes one page. Once it is broken, it returns zeros.
type pageReader struct {
	unread       []byte
	data         []byte
	lists        []*wire.Principals
	path, author string
	broken       bool
}

func (r *pageReader) number() uint64 {
	n, size := binary.Uvarint(r.unread)
	if r.broken = r.broken || size <= 0; r.broken {
		return 0
	}
	r.unread = r.unread[size:]
	return n
}

func (r *pageReader) upTo(limit int) int {
	n := r.number()
	if r.broken = r.broken || n > uint64(limit); r.broken {
		return 0
	}
	return int(n)
}

func (r *pageReader) text() (text []byte) {
	size := r.upTo(len(r.unread))
	if r.broken = r.broken || size > len(r.unread); !r.broken {
		text, r.unread = r.unread[:size], r.unread[size:]
	}
	return text
}

// next returns a record's kind, and its node unless it is a removal. The path is then in r.path. The node shares
// nothing with the page, which one small file would otherwise keep in memory.
func (r *pageReader) next() (kind int, n *Node) {
	kind = r.upTo(recordDeepRemoval)
	shared := r.upTo(len(r.path))
	if r.path = r.path[:shared] + string(r.text()); kind >= recordRemoval {
		return kind, nil
	}
	n = &Node{Path: r.path, Stat: Stat{Instance: r.number(), IsDir: kind == recordDirectory}}
	n.Generation, n.ACLGeneration = n.Instance+r.number(), n.Instance+r.number()
	n.Owner, n.ModifiedUnixMs, n.Checksum = r.number(), int64(r.number()), uint32(r.number())
	if place := r.upTo(len(r.lists)); place > 0 {
		n.Readers = r.lists[place-1]
	}
	if r.upTo(1) == 1 {
		r.author = string(r.text())
	}
	switch n.ModifiedBy = r.author; kind {
	case recordFile:
		n.Data = slices.Clone(r.text())
	case recordLargeFile:
		n.Data = r.data
	}
	return kind, n
}
