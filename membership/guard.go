package membership

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"net"

	"github.com/hashicorp/go-msgpack/v2/codec"

	"chubby/internal/wire"
)

// Every member has the gossip key, an agent on somebody's laptop too. memberlist trusts it with more
// than members need: one compressed datagram unpacks to 40 MiB and may hold others, and ten bytes can
// make it reserve gigabytes. So only the kinds and sizes of message that members send get through.

// The first byte of each kind of message that members send.
const (
	pingMessage         = 0
	indirectPingMessage = 1
	ackMessage          = 2
	suspectMessage      = 3
	aliveMessage        = 4
	deadMessage         = 5
	pushPullMessage     = 6
	compoundMessage     = 7
	nackMessage         = 11
	checksumMessage     = 12
	errorMessage        = 13
)

const (
	maxListedMembers = 2 * wire.MaxMembers // a list also has those that have just been removed
	maxStreamBytes   = maxListedMembers << 10
	maxStreams       = 16 // accepted and not yet closed
)

// isUsualPacket reports whether a packet is one plain message or a compound of them, with or without a checksum.
func isUsualPacket(packet []byte) bool {
	const checksumBytes = 1 + 4
	if len(packet) > checksumBytes && packet[0] == checksumMessage {
		packet = packet[checksumBytes:]
	}
	if len(packet) < 2 || packet[0] != compoundMessage {
		return isPlain(packet)
	}
	// A compound is the number of its parts, their lengths in two bytes each, and the parts.
	partsAt := 2 + 2*int(packet[1])
	if len(packet) < partsAt {
		return false
	}
	for lengths, parts := packet[2:partsAt], packet[partsAt:]; len(lengths) > 0; lengths = lengths[2:] {
		length := int(binary.BigEndian.Uint16(lengths))
		if length > len(parts) || !isPlain(parts[:length]) {
			return false
		}
		parts = parts[length:]
	}
	return true
}

func isPlain(message []byte) bool {
	return len(message) > 0 && (message[0] <= deadMessage || message[0] == nackMessage) &&
		copyValues(new(bytes.Buffer), bytes.NewReader(message[1:]), 1) == nil
}

// guardedStream reads and checks the one message that a stream carries each way, before memberlist sees any of it.
type guardedStream struct {
	net.Conn
	message *bytes.Buffer // nil until the first Read
	err     error
}

func (s *guardedStream) Read(p []byte) (int, error) {
	if s.message == nil {
		s.message = new(bytes.Buffer)
		s.err = readMessage(s.message, bufio.NewReader(io.LimitReader(s.Conn, maxStreamBytes)))
	}
	if s.err != nil {
		return 0, s.err
	}
	return s.message.Read(p)
}

// readMessage copies a message's kind and its value. In a push-pull, that value says how many more follow.
func readMessage(message *bytes.Buffer, from io.Reader) error {
	if _, err := io.CopyN(message, from, 1); err != nil {
		return err
	}
	kind := message.Bytes()[0]
	if kind != pingMessage && kind != ackMessage && kind != pushPullMessage && kind != errorMessage {
		return fmt.Errorf("no member sends a message of kind %d", kind)
	}
	if err := copyValues(message, from, 1); err != nil || kind != pushPullMessage {
		return err
	}
	var header struct {
		Nodes, UserStateLen int
		Join                bool
	}
	if err := codec.NewDecoderBytes(message.Bytes()[1:], new(codec.MsgpackHandle)).Decode(&header); err != nil {
		return err
	}
	if header.Nodes > maxListedMembers || header.UserStateLen != 0 {
		return fmt.Errorf("no member sends a list of %d members and %d other bytes", header.Nodes, header.UserStateLen)
	}
	return copyValues(message, from, header.Nodes)
}

// copyValues copies MessagePack values of the small types that members use. The library's
// decoder would reserve the 4 GiB that five bytes of another type can announce.
func copyValues(to *bytes.Buffer, from io.Reader, count int) (err error) {
	take := func(length int) (number int) { // the bytes as a number, which fits if they are a type or a length
		if err == nil {
			start := to.Len()
			_, err = io.CopyN(to, from, int64(length))
			for _, b := range to.Bytes()[start:] {
				number = number<<8 | int(b)
			}
		}
		return number
	}
	for ; count > 0 && err == nil; count-- {
		switch b := take(1); {
		case b <= 0x7f || b >= 0xe0 || b == 0xc0 || b == 0xc2 || b == 0xc3: // a small number, nil, false, true
		case b <= 0x8f: // a short map
			count += 2 * (b & 0x0f)
		case b >= 0xa0 && b <= 0xbf: // short text
			take(b & 0x1f)
		case b == 0xc4 || b == 0xd9: // bytes or text
			take(take(1))
		case b == 0xc5 || b == 0xda:
			take(take(2))
		case b >= 0xcc && b <= 0xd3: // a number of 1, 2, 4 or 8 bytes
			take(1 << (b & 3))
		default:
			return fmt.Errorf("no member sends a value of type %#x", b)
		}
	}
	return err
}
