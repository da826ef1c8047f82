package relay

import (
	"sync"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"

	"chubby/internal/wire"
)

// handled is the kinds of ServerMessage that the relay acts on, by their numbers in protocol.proto.
var handled = sync.OnceValue(func() map[protowire.Number]bool {
	kinds, numbers := (&wire.ServerMessage{}).ProtoReflect().Descriptor().Fields(), map[protowire.Number]bool{}
	for _, name := range []protoreflect.Name{"welcome", "refusal"} {
		numbers[kinds.ByName(name).Number()] = true
	}
	return numbers
})

// decode returns a message from the master if the relay acts on its kind, and otherwise nil. One goroutine
// reads the uplink for all clients, so unpacking each file and listing that passes would slow them all.
func decode(payload []byte) *wire.ServerMessage {
	for rest := payload; len(rest) > 0; {
		kind, _, size := protowire.ConsumeField(rest)
		if size < 0 {
			break
		}
		if handled()[kind] {
			if m := new(wire.ServerMessage); m.UnmarshalVT(payload) == nil {
				return m
			}
			break
		}
		rest = rest[size:]
	}
	return nil
}
