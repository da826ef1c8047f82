package wire

import (
	"slices"

	"google.golang.org/protobuf/encoding/protowire"
)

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

// DecodeServerMessage takes a payload from Receive. The data of a large answer is not copied, and stays part of that.
func DecodeServerMessage(payload []byte) (*ServerMessage, error) {
	if len(payload) >= sharedBytes {
		if answer := decodeAroundData(payload); answer != nil {
			return &ServerMessage{Body: &ServerMessage_Answer{Answer: answer}}, nil
		}
	}
	m := &ServerMessage{}
	return m, m.UnmarshalVT(payload)
}

// decodeAroundData returns nil unless the payload is one well-formed Answer that has data, once.
func decodeAroundData(payload []byte) *Answer {
	kind, form, size := protowire.ConsumeField(payload)
	if kind != KindAnswer || form != protowire.BytesType || size != len(payload) {
		return nil
	}
	fields := bytesOf(payload)
	for rest := fields; len(rest) > 0; rest = rest[size:] {
		var field protowire.Number
		if field, form, size = protowire.ConsumeField(rest); size < 0 {
			return nil
		}
		if field == dataField && form == protowire.BytesType {
			answer := &Answer{}
			if answer.UnmarshalVT(fields[:len(fields)-len(rest)]) != nil || answer.UnmarshalVT(rest[size:]) != nil {
				return nil
			}
			if answer.Data != nil { // the field comes again, and the last one counts
				return nil
			}
			answer.Data = slices.Clip(bytesOf(rest))
			return answer
		}
	}
	return nil
}

// bytesOf returns the value of the well-formed field that b begins with.
func bytesOf(b []byte) []byte {
	_, _, tag := protowire.ConsumeTag(b)
	value, _ := protowire.ConsumeBytes(b[tag:])
	return value
}
