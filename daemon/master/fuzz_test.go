package master_test

import (
	"encoding/binary"
	"io"
	"net"
	"testing"
	"testing/synctest"
	"time"

	"chubby/client"
	"chubby/daemon/master"
	"chubby/internal/wire"
)

// script is messages, each after a byte with its length. The test frames them, so that most
// changes to a script reach the master and not just the framing.
func script(messages ...*wire.ClientMessage) (text []byte) {
	for _, m := range messages {
		payload, _ := m.MarshalVT()
		text = append(append(text, byte(len(payload))), payload...)
	}
	return text
}

func framed(stream uint32, text []byte) (frames []byte) {
	for len(text) > 0 {
		end := min(1+int(text[0]), len(text))
		frames = append(binary.BigEndian.AppendUint64(frames, uint64(end-1)<<32|uint64(stream)), text[1:end]...)
		text = text[end:]
	}
	return frames
}

// everyKind has each message, command and query that the protocol knows, with nothing filled in.
func everyKind() (scripts [][]byte) {
	field := func(number int, payload ...byte) []byte {
		return append(append(binary.AppendUvarint(nil, uint64(number)<<3|2), byte(len(payload))), payload...)
	}
	add := func(payload []byte) { scripts = append(scripts, append([]byte{byte(len(payload))}, payload...)) }
	for number := 1; number <= 10; number++ {
		add(field(number))
	}
	ops := (&wire.Command{}).ProtoReflect().Descriptor().Oneofs().Get(0).Fields()
	for i := range ops.Len() {
		add(field(3, append([]byte{2 << 3, 1}, field(int(ops.Get(i).Number()))...)...))
	}
	for kind := range len(wire.Query_Kind_name) + 1 {
		scripts = append(scripts, script(query(&wire.Query{Kind: wire.Query_Kind(kind), Path: "/"})))
	}
	return scripts
}

func query(q *wire.Query) *wire.ClientMessage {
	return &wire.ClientMessage{Body: &wire.ClientMessage_Query{Query: q}}
}

func command(c *wire.Command) *wire.ClientMessage {
	return &wire.ClientMessage{Body: &wire.ClientMessage_Command{Command: c}}
}

// Whatever a client without rights sends, the master stays up, and another's lock and file stay as they are.
func FuzzFramesToAMaster(f *testing.F) {
	const relayed, greeted, unframed = 1, 2, 4
	hello := script(&wire.ClientMessage{Body: &wire.ClientMessage_Hello{Hello: &wire.Hello{Version: wire.Version, LeaseMs: 1000, Peer: &wire.Peer{User: "u"}}}})
	attach := script(&wire.ClientMessage{Body: &wire.ClientMessage_Attach{Attach: &wire.Attach{Number: 1}}})
	for _, text := range everyKind() {
		f.Add(byte(greeted), text)
	}
	busy := script(
		&wire.ClientMessage{Body: &wire.ClientMessage_RenewCache{RenewCache: &wire.Renew{Stamp: 1}}},
		query(&wire.Query{Id: 1, Kind: wire.Query_WATCH, Path: "/", Recursive: true, AfterNumber: 1}),
		query(&wire.Query{Id: 2, Kind: wire.Query_LIST, Path: "/", Leased: true}),
		command(&wire.Command{Seq: 1, Op: &wire.Command_Acquire{Acquire: &wire.Acquire{Path: "/a", Shared: true, Limit: 2, LockDelayMs: 5}}}),
		command(&wire.Command{Seq: 2, Acks: []uint64{1}, Op: &wire.Command_Edit{Edit: &wire.Edit{Steps: []*wire.Step{
			{Kind: wire.Step_CREATE, Path: "/a/b", Ephemeral: true}, {Kind: wire.Step_DELETE, Path: "/kept"},
		}}}}),
		command(&wire.Command{Seq: 3, Op: &wire.Command_Abandon{Abandon: &wire.Abandon{Seq: 2}}}),
		command(&wire.Command{Seq: 4, Op: &wire.Command_Release{Release: &wire.Release{Request: 1}}}),
	)
	for mode := range byte(8) {
		f.Add(mode, busy)
		f.Add(mode, hello)
	}
	f.Fuzz(func(t *testing.T, mode byte, text []byte) {
		inCell(t, func(c *cell) {
			u := c.connect()
			c.write(u, "/kept", "safe")
			c.ok(u.SetACL(c.ctx, "/kept", client.ACL{Write: []string{}}))
			hold := c.lock(u, "/kept", client.LockOptions{})

			near, far := net.Pipe()
			defer near.Close()
			go c.servers[c.leader].Serve(far, master.Origin{ID: "other", Name: "other", Member: mode&relayed != 0})
			go io.Copy(io.Discard, near) //nolint:errcheck // it ends with the connection
			stream := uint32(mode & relayed)
			send := func(frames []byte) {
				go near.Write(frames) //nolint:errcheck // the master may hang up at any point
				synctest.Wait()
			}
			if mode&greeted != 0 {
				send(framed(stream, hello))
				send(framed(stream, attach))
			}
			if mode&unframed == 0 {
				text = framed(stream, text)
			}
			send(text)
			time.Sleep(3 * time.Second) // its session expires

			c.failOver()
			c.reads(u, "/kept", "safe")
			c.ok(errorOf(u.Check(c.ctx, hold.Sequencer(), client.CheckOptions{})))
			c.write(u, "/kept", "and served")
		})
	})
}
