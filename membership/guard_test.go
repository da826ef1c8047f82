package membership

import (
	"bytes"
	"compress/lzw"
	"context"
	"encoding/binary"
	"io"
	"log/slog"
	"net"
	"net/netip"
	"runtime/metrics"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/go-msgpack/v2/codec"
	"github.com/hashicorp/memberlist"

	"chubby/internal/pki"
	"chubby/internal/wire"
)

// sealedOff is a network in memory. Whatever addresses a message names, nothing leaves the process.
type sealedOff struct {
	net.PacketConn
	ctx      context.Context
	in, out  chan []byte
	accepted chan net.Conn
	answer   []byte // to every stream that the member opens
}

func (n *sealedOff) Packets() net.PacketConn { return n }

func (n *sealedOff) ReadFrom(b []byte) (int, net.Addr, error) {
	select {
	case packet := <-n.in:
		return copy(b, packet), &net.UDPAddr{IP: net.IPv4(127, 0, 0, 2), Port: 1}, nil
	case <-n.ctx.Done():
		return 0, nil, net.ErrClosed
	}
}

func (n *sealedOff) WriteTo(b []byte, _ net.Addr) (int, error) {
	select {
	case n.out <- slices.Clone(b):
	default:
	}
	return len(b), nil
}

func (n *sealedOff) Accept(ctx context.Context, _ string) (net.Conn, pki.Identity, error) {
	select {
	case conn := <-n.accepted:
		return conn, pki.Identity{}, nil
	case <-ctx.Done():
		return nil, pki.Identity{}, net.ErrClosed
	}
}

func (n *sealedOff) Dial(context.Context, string, string, string) (net.Conn, error) {
	return saying(n.answer), nil
}

// saying returns a connection whose other end writes text, and reads until this end is closed.
func saying(text []byte) net.Conn {
	near, far := net.Pipe()
	go func() { _, _ = far.Write(text) }()
	go func() { _, _ = io.Copy(io.Discard, far) }()
	return near
}

type fields map[string]any

func message(kind byte, bodies ...fields) []byte {
	b := bytes.NewBuffer([]byte{kind})
	for _, body := range bodies {
		codec.NewEncoder(b, new(codec.MsgpackHandle)).MustEncode(body)
	}
	return b.Bytes()
}

func compound(parts ...[]byte) []byte {
	b := []byte{compoundMessage, byte(len(parts))}
	for _, part := range parts {
		b = binary.BigEndian.AppendUint16(b, uint16(len(part)))
	}
	return append(b, slices.Concat(parts...)...)
}

func compressed(plain []byte) []byte {
	const compressedMessage = 9
	var b bytes.Buffer
	w := lzw.NewWriter(&b, lzw.LSB, 8)
	must(w.Write(plain))
	w.Close()
	return message(compressedMessage, fields{"Algo": 0, "Buf": b.Bytes()})
}

func allocatedBytes() uint64 {
	sample := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}}
	metrics.Read(sample)
	return sample[0].Value.Uint64()
}

// FuzzGossip gives a member the same bytes from another member in three ways: as a datagram, on a
// stream, and as the answer on its own streams. It must live on, without using much memory.
func FuzzGossip(f *testing.F) {
	const userMessage, maxCostBytes = 8, 32 << 20
	other := func(versions ...byte) fields {
		return fields{"Name": "other", "Node": "other", "Addr": []byte{127, 0, 0, 2}, "Port": 1, "Incarnation": 1, "Vsn": versions, "Meta": []byte("replica\nother\n127.0.0.2:1")}
	}
	bomb := compressed(append([]byte{userMessage}, make([]byte, 36<<20)...))
	for _, seed := range [][]byte{
		message(pingMessage, fields{"SeqNo": 1}),
		compound(message(aliveMessage, other(1, 5, 2, 0, 0, 0)), message(suspectMessage, other()), message(deadMessage, fields{"Node": "self", "Incarnation": 9})),
		message(indirectPingMessage, fields{"Target": []byte{1}, "Nack": true}),
		message(pushPullMessage, fields{"Nodes": 1, "Join": true}, other(1, 5, 2, 0, 0, 0)),
		// Each of these ends memberlist v0.6.0.
		message(pushPullMessage, fields{"Nodes": 1}, other(1)),
		message(userMessage, fields{"UserMsgLen": 1 << 60}),
		compressed(nil),
		// These claim far more than they are. Unguarded, the first five cost v0.7.0 from 40 MiB to 4 GiB.
		{pingMessage, 0x81, 0xa1, 'x', 0xc9, 0x7f, 0xff, 0xff, 0xff, 0xff}, // a time of 2 GiB
		bomb,
		compound(compound(bomb)),
		message(pushPullMessage, fields{"Nodes": 1 << 20}),
		message(pushPullMessage, fields{"UserStateLen": 20 << 20}),
		message(userMessage, fields{"UserMsgLen": 20 << 20}),
		{pingMessage, 0x81, 0xdb, 0x7f, 0xff, 0xff, 0xff},                      // a key of 2 GiB
		{pingMessage, 0x81, 0xa1, 'x', 0xc6, 0x7f, 0xff, 0xff, 0xff},           // so long a value
		{pingMessage, 0x81, 0xa1, 'x', 0xc9, 0x7f, 0xff, 0xff, 0xff, 1},        // or extension
		append([]byte{pingMessage, 0x81, 0xa4}, "Node\xdd\x7f\xff\xff\xff"...), // or array
		append([]byte{pingMessage, 0x81, 0xa1, 'x'}, bytes.Repeat([]byte{0x91}, 60000)...),
	} {
		f.Add(seed)
	}
	key := NewKey()
	f.Fuzz(func(t *testing.T, data []byte) {
		synctest.Test(t, func(t *testing.T) {
			ctx, stop := context.WithCancel(t.Context())
			network := &sealedOff{ctx: ctx, in: make(chan []byte), out: make(chan []byte, 1), accepted: make(chan net.Conn), answer: data}
			self := Member{ID: "self", Name: "self", Role: pki.RoleReplica, Address: "127.0.0.1:1"}
			g := &Gossip{config: Config{Self: self, Network: network, Key: key}, log: slog.New(slog.DiscardHandler)}
			g.book = newBook(self, nil, g.log)
			if err := g.create(ctx, netip.MustParseAddrPort(self.Address)); err != nil { // and no seeking, which would look names up
				t.Fatal(err)
			}
			defer func() { _ = g.list.Shutdown(); stop(); time.Sleep(time.Minute) }()

			before := allocatedBytes()
			network.in <- seal(key, data)
			network.accepted <- saying(data)
			_, _ = g.list.Join([]string{"127.0.0.2:1"})
			time.Sleep(5 * time.Second) // it probes and gossips with what it has learnt
			if cost := allocatedBytes() - before; cost > maxCostBytes {
				t.Errorf("%d bytes cost %d MiB", len(data), cost>>20)
			}

			synctest.Wait()
			for len(network.out) > 0 {
				<-network.out
			}
			network.in <- seal(key, message(pingMessage, fields{"SeqNo": 7}))
			if synctest.Wait(); len(network.out) == 0 {
				t.Error("the member no longer answers")
			}
		})
	})
}

func TestLargestCellsListGetsThrough(t *testing.T) {
	list := []fields{{"Nodes": wire.MaxMembers, "UserStateLen": 0, "Join": false}}
	for i := range wire.MaxMembers {
		list = append(list, fields{
			"Name": pki.NewID(), "Addr": make([]byte, 16), "Port": 65535, "Meta": make([]byte, memberlist.MetaMaxSize),
			"Incarnation": uint32(1) << (i % 32), "State": i % 4, "Vsn": make([]byte, 6),
		})
	}
	sent := message(pushPullMessage, list...)
	conn := saying(sent)
	defer conn.Close()
	if got, err := io.ReadAll(&guardedStream{Conn: conn}); err != nil || !bytes.Equal(got, sent) {
		t.Fatalf("got %d of %d bytes: %v", len(got), len(sent), err)
	}
}

func TestOpenStreamsAreFew(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		network := &sealedOff{accepted: make(chan net.Conn, 2*maxStreams)}
		tr := &transport{ctx: t.Context(), network: network, streams: make(chan net.Conn, 2*maxStreams)}
		for range 2 * maxStreams {
			network.accepted <- saying(nil)
		}
		go tr.acceptStreams()
		for waiting := maxStreams; waiting >= 0; waiting-- {
			if synctest.Wait(); len(network.accepted) != waiting {
				t.Fatalf("%d streams wait, want %d", len(network.accepted), waiting)
			}
			(<-tr.streams).Close()
		}
	})
}
