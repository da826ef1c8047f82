package wire

import (
	"bytes"
	"testing"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
)

// The short cut for large answers takes only what the generated decoder does, and gives the same answer.
func FuzzAnswerAroundItsData(f *testing.F) {
	for _, m := range []*ServerMessage{
		{Body: &ServerMessage_Answer{Answer: &Answer{Id: 7, Stat: &Stat{Generation: 3}, Data: []byte("data"), Index: 9}}},
		{Body: &ServerMessage_Answer{Answer: &Answer{Data: []byte("data")}}},
		{Body: &ServerMessage_Reply{Reply: &Reply{Seq: 7}}},
	} {
		payload, err := m.MarshalVT()
		if err != nil {
			f.Fatal(err)
		}
		f.Add(payload)
		f.Add(bytes.Repeat(payload, 2))
	}
	for _, second := range []string{"", "second"} {
		var fields []byte
		for _, data := range []string{"first", second} {
			fields = protowire.AppendString(protowire.AppendTag(fields, dataField, protowire.BytesType), data)
		}
		f.Add(protowire.AppendBytes(protowire.AppendTag(nil, KindAnswer, protowire.BytesType), fields))
	}
	f.Fuzz(func(t *testing.T, payload []byte) {
		Peek(payload)
		answer := decodeAroundData(payload)
		if answer == nil {
			return
		}
		whole := &ServerMessage{}
		if err := whole.UnmarshalVT(payload); err != nil || !proto.Equal(answer, whole.GetAnswer()) {
			t.Fatalf("the short cut gives %v, and the decoder %v (%v)", answer, whole, err)
		}
	})
}
