package wire

import (
	"encoding/binary"
	"io"
	"net"
	"slices"

	"google.golang.org/protobuf/encoding/protowire"

	"chubby/internal/quick"
)

// sharedBytes is the size from which data is sent from where it lies. A file of a megabyte that goes to ten
// thousand followers then takes one megabyte, and not ten gigabytes.
const sharedBytes = 8 << 10

const dataField = 6 // of Answer, as in protocol.proto

// Message is anything that a frame can carry.
type Message interface {
	SizeVT() int
	MarshalToSizedBufferVT([]byte) (int, error)
}

// frame is a payload that has yet to be queued. It begins with either a message or bytes to copy, and may end
// with bytes that are shared.
type frame struct {
	message   Message
	head      []byte
	headBytes int
	shared    []byte
}

func (f frame) size() int { return headerBytes + f.headBytes + len(f.shared) }

func encoded(payload []byte) frame {
	if len(payload) >= sharedBytes {
		return frame{shared: payload}
	}
	return frame{head: payload, headBytes: len(payload)}
}

func encode(m Message) frame {
	if server, ok := m.(*ServerMessage); ok && len(server.GetAnswer().GetData()) >= sharedBytes {
		return encodeAroundData(server.GetAnswer())
	}
	return frame{message: m, headBytes: m.SizeVT()}
}

// encodeAroundData puts the answer's data last, since fields may come in any order.
func encodeAroundData(answer *Answer) frame {
	data := answer.Data
	answer.Data = nil
	fields := answer.Encode()
	answer.Data = data
	return answerOf(protowire.AppendVarint(protowire.AppendTag(fields, dataField, protowire.BytesType), uint64(len(data))), data)
}

// answerOf returns a ServerMessage whose Answer is made of two runs of bytes.
func answerOf(first, second []byte) frame {
	size, copied := len(first)+len(second), []byte(nil)
	if len(second) < sharedBytes {
		copied, second = second, nil
	}
	var prefix [1 + binary.MaxVarintLen64]byte
	head := slices.Concat(protowire.AppendVarint(protowire.AppendTag(prefix[:0], KindAnswer, protowire.BytesType), uint64(size)), first, copied)
	return frame{head: head, headBytes: len(head), shared: second}
}

// Encode returns an answer's fields, for SendAnswer.
func (a *Answer) Encode() []byte {
	fields, _ := a.MarshalVT() // only a message that changes meanwhile can fail
	return fields
}

// SendAnswer is Send for an answer that is encoded once and goes to many clients. Each gets its own id and
// cacheable, which the fields must lack. Those must never change.
func (l *Link) SendAnswer(id uint64, cacheable bool, fields []byte) {
	l.send("", 0, answerOf((&Answer{Id: id, Cacheable: cacheable}).Encode(), fields))
}

// appendHead appends all of the frame but its shared bytes.
func (f frame) appendHead(b []byte, stream uint32) []byte {
	b = appendHeader(slices.Grow(b, headerBytes+f.headBytes), uint32(f.size()-headerBytes), stream)
	if f.message == nil {
		return append(b, f.head...)
	}
	b = b[:len(b)+f.headBytes]
	if _, err := f.message.MarshalToSizedBufferVT(b[len(b)-f.headBytes:]); err != nil {
		panic(err) // only a message that changes while it is sent can fail
	}
	return b
}

func appendHeader(b []byte, size, stream uint32) []byte {
	return binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint32(b, size), stream)
}

// batch is the frames for one write.
type batch struct {
	copied []byte
	shared []insert
}

// insert is shared data that goes after so many bytes of a batch's own.
type insert struct {
	after int
	data  []byte
}

func (b *batch) empty() bool { return len(b.copied) == 0 }

func (b *batch) add(stream uint32, f frame) {
	if b.copied = f.appendHead(b.copied, stream); f.shared != nil {
		b.shared = append(b.shared, insert{len(b.copied), f.shared})
	}
}

func (b *batch) writeTo(w io.Writer) error {
	if b.shared == nil {
		_, err := w.Write(b.copied)
		return err
	}
	parts, start := make(net.Buffers, 0, 2*len(b.shared)+1), 0
	for _, s := range b.shared {
		parts, start = append(parts, b.copied[start:s.after], s.data), s.after
	}
	if start < len(b.copied) {
		parts = append(parts, b.copied[start:])
	}
	return quick.WriteBuffers(w, parts)
}
