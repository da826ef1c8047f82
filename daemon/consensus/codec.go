package consensus

import (
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/hashicorp/raft"
)

const (
	// wireVersion is in every frame between members.
	wireVersion  = 1
	raftProtocol = 3
)

// kind names a request; its response has the same kind.
type kind byte

const (
	kindAppend kind = iota + 1
	kindVote
	kindPreVote
	kindSnapshot // the snapshot's bytes follow the frame
	kindTimeoutNow
	kindTerm
	kindSurvey
)

// termRequest asks for a member's term. It is answered without waiting for the member's disk.
// One that carries a greeting asks only for a greeting in return.
type termRequest struct{ greeting greeting }

type termResponse struct {
	term     uint64
	greeting greeting
}

// surveyRequest asks a voter how current it is and, if suspect is set, whether that leader is gone.
type surveyRequest struct{ suspect []byte }

type surveyResponse struct {
	term   uint64
	last   position
	agrees bool // the voter can take part in an election, and any suspect refuses it too
}

func raftHeader(id string) raft.RPCHeader {
	b := []byte(id)
	return raft.RPCHeader{ProtocolVersion: raftProtocol, ID: b, Addr: b}
}

// newRequest returns an empty request. Its sender comes from the connection, never from the message.
func newRequest(k kind, from raft.RPCHeader) (any, error) {
	switch k {
	case kindAppend:
		return &raft.AppendEntriesRequest{RPCHeader: from}, nil
	case kindVote:
		return &raft.RequestVoteRequest{RPCHeader: from}, nil
	case kindPreVote:
		return &raft.RequestPreVoteRequest{RPCHeader: from}, nil
	case kindSnapshot:
		return &raft.InstallSnapshotRequest{RPCHeader: from, SnapshotVersion: snapshotVersion}, nil
	case kindTimeoutNow:
		return &raft.TimeoutNowRequest{RPCHeader: from}, nil
	case kindTerm:
		return &termRequest{}, nil
	case kindSurvey:
		return &surveyRequest{}, nil
	}
	return nil, fmt.Errorf("%w: unknown kind %d", errProtocol, k)
}

var errProtocol = errors.New("unreadable message from a member")

// codec walks a message's fields, either appending them to buf or filling them from it,
// so that each layout is written once. Decoded bytes point into buf.
type codec struct {
	buf      []byte
	decoding bool
	bad      bool
}

func encode(buf []byte, message any) []byte {
	c := codec{buf: buf}
	c.message(message)
	return c.buf
}

func decode(buf []byte, message any) error {
	c := codec{buf: buf, decoding: true}
	c.message(message)
	if c.bad {
		return fmt.Errorf("%w: malformed %T", errProtocol, message)
	}
	return nil
}

func (c *codec) message(message any) {
	switch m := message.(type) {
	case *raft.AppendEntriesRequest:
		c.uints(&m.Term, &m.PrevLogEntry, &m.PrevLogTerm, &m.LeaderCommitIndex)
		c.entries(&m.Entries)
	case *raft.AppendEntriesResponse:
		c.uints(&m.Term, &m.LastLog)
		c.bools(&m.Success, &m.NoRetryBackoff)
	case *raft.RequestVoteRequest:
		c.uints(&m.Term, &m.LastLogIndex, &m.LastLogTerm)
		c.bools(&m.LeadershipTransfer)
	case *raft.RequestVoteResponse:
		c.uints(&m.Term)
		c.bools(&m.Granted)
	case *raft.RequestPreVoteRequest:
		c.uints(&m.Term, &m.LastLogIndex, &m.LastLogTerm)
	case *raft.RequestPreVoteResponse:
		c.uints(&m.Term)
		c.bools(&m.Granted)
	case *raft.InstallSnapshotRequest:
		c.uints(&m.Term, &m.LastLogIndex, &m.LastLogTerm, &m.ConfigurationIndex)
		number(c, &m.Size)
		c.bytes(&m.Configuration)
	case *raft.InstallSnapshotResponse:
		c.uints(&m.Term)
		c.bools(&m.Success)
	case *termRequest:
		c.greeting(&m.greeting)
	case *termResponse:
		c.uints(&m.term)
		c.greeting(&m.greeting)
	case *runBook:
		c.runBook(m)
	case *surveyRequest:
		c.bytes(&m.suspect)
	case *surveyResponse:
		c.uints(&m.term, &m.last.term, &m.last.index)
		c.bools(&m.agrees)
	case *raft.TimeoutNowRequest, *raft.TimeoutNowResponse:
	default:
		panic(fmt.Sprintf("no layout for %T", message))
	}
}

// entries leaves out Extensions and AppendedAt, which mean something only to the leader that wrote them.
func (c *codec) entries(entries *[]*raft.Log) {
	list(c, entries, func(entry **raft.Log) {
		if c.decoding {
			*entry = new(raft.Log)
		}
		e := *entry
		c.uints(&e.Index, &e.Term)
		number(c, &e.Type)
		c.bytes(&e.Data)
	})
}

// greeting ends a message, and is left out if it is zero.
func (c *codec) greeting(g *greeting) {
	if c.decoding && len(c.buf) == 0 || !c.decoding && *g == (greeting{}) {
		return
	}
	c.record(&g.self)
	c.record(&g.yours)
	c.uints(&g.matched.term, &g.matched.index, &g.checked.number, &g.checked.nonce)
	number(c, &g.runState)
	number(c, &g.objection)
}

func (c *codec) record(r *record) { c.uints(&r.run.number, &r.run.nonce, &r.term, &r.committed) }

func (c *codec) runBook(b *runBook) {
	c.uints(&b.number, &b.committed)
	c.bools(&b.recovering)
	list(c, &b.nonces, func(nonce *uint64) { number(c, nonce) })
	ids := slices.Sorted(maps.Keys(b.others))
	list(c, &ids, func(id *string) {
		name, r := []byte(*id), b.others[*id]
		c.bytes(&name)
		c.record(&r)
		if c.decoding {
			b.others[string(name)] = r
		}
	})
}

// list walks a count and that many items.
func list[T any](c *codec, items *[]T, walk func(*T)) {
	count := uint64(len(*items))
	number(c, &count)
	if c.decoding && count > uint64(len(c.buf)) {
		c.bad = true
		return
	}
	if c.decoding && count > 0 {
		*items = make([]T, count)
	}
	for i := range *items {
		walk(&(*items)[i])
	}
}

func number[T ~uint8 | ~int64 | ~uint64](c *codec, field *T) {
	if !c.decoding {
		c.buf = binary.AppendUvarint(c.buf, uint64(*field))
		return
	}
	value, size := binary.Uvarint(c.buf)
	if size <= 0 {
		c.bad = true
		return
	}
	*field, c.buf = T(value), c.buf[size:]
}

func (c *codec) uints(fields ...*uint64) {
	for _, field := range fields {
		number(c, field)
	}
}

func (c *codec) bools(fields ...*bool) {
	for _, field := range fields {
		var bit uint8
		if *field {
			bit = 1
		}
		number(c, &bit)
		if c.decoding {
			*field = bit == 1
		}
	}
}

func (c *codec) bytes(field *[]byte) {
	size := uint64(len(*field))
	number(c, &size)
	switch {
	case !c.decoding:
		c.buf = append(c.buf, *field...)
	case size > uint64(len(c.buf)):
		c.bad = true
	case size > 0:
		*field, c.buf = c.buf[:size:size], c.buf[size:]
	}
}
