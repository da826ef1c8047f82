package wire

import "google.golang.org/protobuf/encoding/protowire"

// The kinds of ServerMessage that Peek knows the first field of, by their numbers in protocol.proto.
const (
	KindReply  protowire.Number = 5
	KindAnswer protowire.Number = 6
)

// Peek returns the kind of an encoded ServerMessage and, for a Reply or an Answer, its seq or id. A relay
// passes those on for thousands of clients, and unpacking each file and listing would slow them all.
func Peek(payload []byte) (kind protowire.Number, number uint64) {
	kind, _, size := protowire.ConsumeTag(payload)
	if size < 0 || kind != KindReply && kind != KindAnswer {
		return kind, 0
	}
	fields, _ := protowire.ConsumeBytes(payload[size:])
	if field, _, size := protowire.ConsumeTag(fields); field == 1 { // which is encoded first, unless it is 0
		number, _ = protowire.ConsumeVarint(fields[size:])
	}
	return kind, number
}
