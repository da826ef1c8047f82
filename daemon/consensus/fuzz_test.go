package consensus

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"reflect"
	"runtime"
	"testing"

	"github.com/hashicorp/raft"
)

// layouts has an example of every message that the codec knows.
func layouts() []any {
	g := greeting{matched: position{1, 2}}
	g.self.run.nonce = 3
	return []any{
		&raft.AppendEntriesRequest{Term: 1, LeaderCommitIndex: 1 << 63, Entries: []*raft.Log{{Index: 5, Type: raft.LogNoop}, {Index: 6, Data: []byte("data")}}},
		&raft.RequestVoteRequest{Term: 1, LeadershipTransfer: true},
		&raft.RequestPreVoteRequest{Term: 1, LastLogIndex: 2},
		&raft.InstallSnapshotRequest{Term: 1, Size: 2, Configuration: []byte("voters")},
		&raft.TimeoutNowRequest{},
		&termRequest{g},
		&surveyRequest{[]byte("a")},
		&raft.AppendEntriesResponse{Term: 1, LastLog: 2, Success: true},
		&raft.RequestVoteResponse{Term: 1, Granted: true},
		&raft.RequestPreVoteResponse{Term: 1, Granted: true},
		&raft.InstallSnapshotResponse{Term: 1, Success: true},
		&termResponse{1, g},
		&surveyResponse{1, position{2, 3}, true},
		&runBook{number: 1, nonces: []uint64{2, 3}, others: map[string]record{"r2": g.self}},
	}
}

func emptyLike(message any) any {
	if _, isBook := message.(*runBook); isBook {
		return &runBook{others: map[string]record{}}
	}
	return reflect.New(reflect.TypeOf(message).Elem()).Interface()
}

// allocated returns how many bytes the process allocates during a call.
func allocated(call func()) int {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	call()
	runtime.ReadMemStats(&after)
	return int(after.TotalAlloc - before.TotalAlloc)
}

// allocationNoise allows for the process's other goroutines.
const allocationNoise = 4 << 20

// Whatever counts and sizes a message claims, it takes memory in proportion to its own length. One that is accepted
// means the same when it is passed on.
func FuzzCodec(f *testing.F) {
	examples := layouts()
	for i, message := range examples {
		f.Add(uint8(i), encode(nil, message))
	}
	f.Add(uint8(0), binary.AppendUvarint([]byte{1, 2, 3, 4}, 1<<20)) // that many entries, and none there
	f.Fuzz(func(t *testing.T, layout uint8, body []byte) {
		const perByte = 256 // each byte may stand for an entry
		example := examples[int(layout)%len(examples)]
		message, again := emptyLike(example), emptyLike(example)
		var err error
		if cost := allocated(func() { err = decode(body, message) }); cost > perByte*len(body)+allocationNoise {
			t.Fatalf("a %T of %d bytes took %d", message, len(body), cost)
		}
		if err != nil {
			return
		}
		if err := decode(encode(nil, message), again); err != nil || !reflect.DeepEqual(again, message) {
			t.Fatalf("%+v comes back as %+v (%v)", message, again, err)
		}
	})
}

func frameOf(k kind, body []byte) []byte {
	return append(binary.BigEndian.AppendUint32([]byte{wireVersion, byte(k)}, uint32(len(body))), body...)
}

// A frame is taken only if it has this version and is whole, and its length is not believed beyond the limit.
func FuzzFrameFromAMember(f *testing.F) {
	for i, request := range layouts()[:kindSurvey] {
		f.Add(frameOf(kind(i+1), encode(nil, request)))
	}
	f.Add(binary.BigEndian.AppendUint32([]byte{wireVersion, byte(kindAppend)}, 4*maxFrameBytes))
	f.Add([]byte{wireVersion + 1, byte(kindTerm), 0, 0, 0, 0})
	f.Fuzz(func(t *testing.T, stream []byte) {
		c := &conn{in: bufio.NewReader(bytes.NewReader(stream))}
		var k kind
		var body []byte
		var err error
		if cost := allocated(func() { k, body, err = c.receive() }); cost > maxFrameBytes+allocationNoise {
			t.Fatalf("a stream of %d bytes took %d", len(stream), cost)
		}
		if err != nil {
			return
		}
		if frame := frameOf(k, body); !bytes.HasPrefix(stream, frame) {
			t.Fatalf("the stream does not begin with the frame %x", frame)
		}
		request, err := newRequest(k, raftHeader("r2"))
		if err == nil {
			err = decode(body, request)
		}
		if err != nil && !errors.Is(err, errProtocol) {
			t.Fatalf("it is refused with %v", err)
		}
		if r, ok := request.(raft.WithRPCHeader); ok && !reflect.DeepEqual(r.GetRPCHeader(), raftHeader("r2")) {
			t.Fatalf("the message has named its own sender: %+v", r.GetRPCHeader())
		}
	})
}
