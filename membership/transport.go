package membership

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/memberlist"

	"chubby/internal/pki"
)

const maxDatagramBytes = 64 << 10

// transport runs memberlist over the member's port. Streams are TLS and
// datagrams are sealed here, so memberlist never decodes a stranger's bytes.
type transport struct {
	ctx        context.Context // its end stops everything, streams included
	network    Network
	key        []byte
	rotated    *atomic.Pointer[[][]byte] // the keys that have taken its place, if any
	advertised netip.AddrPort
	packets    chan *memberlist.Packet
	streams    chan net.Conn
}

var _ memberlist.NodeAwareTransport = (*transport)(nil)

func newTransport(ctx context.Context, config Config, advertised netip.AddrPort) *transport {
	return &transport{
		ctx: ctx, network: config.Network, key: config.Key, rotated: new(atomic.Pointer[[][]byte]), advertised: advertised,
		packets: make(chan *memberlist.Packet), streams: make(chan net.Conn),
	}
}

func (t *transport) keys() [][]byte {
	if keys := t.rotated.Load(); keys != nil {
		return *keys
	}
	return [][]byte{t.key}
}

func (t *transport) unseal(datagram []byte) (packet []byte, ok bool) {
	for _, key := range t.keys() {
		if packet, ok = unseal(key, datagram); ok {
			break
		}
	}
	return packet, ok
}

func (t *transport) readPackets() {
	buffer := make([]byte, maxDatagramBytes)
	for {
		n, from, err := t.network.Packets().ReadFrom(buffer)
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if packet, ok := t.unseal(buffer[:n]); ok && isUsualPacket(packet) {
			select {
			case t.packets <- &memberlist.Packet{Buf: packet, From: from, Timestamp: time.Now()}:
			case <-t.ctx.Done():
			}
		}
	}
}

func (t *transport) acceptStreams() {
	open := make(chan struct{}, maxStreams)
	for {
		select {
		case open <- struct{}{}:
		case <-t.ctx.Done():
			return
		}
		conn, _, err := t.network.Accept(t.ctx, pki.ServiceGossip)
		if err != nil {
			return
		}
		select {
		case t.streams <- t.guard(conn, func() { <-open }):
		case <-t.ctx.Done():
		}
	}
}

func (t *transport) WriteToAddress(packet []byte, to memberlist.Address) (time.Time, error) {
	address, err := netip.ParseAddrPort(to.Addr)
	if err == nil {
		_, err = t.network.Packets().WriteTo(seal(t.keys()[0], packet), net.UDPAddrFromAddrPort(address))
	}
	return time.Now(), err
}

func (t *transport) DialAddressTimeout(to memberlist.Address, timeout time.Duration) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(t.ctx, timeout)
	defer cancel()
	conn, err := t.network.Dial(ctx, to.Addr, pki.ServiceGossip, to.Name)
	if err != nil {
		return nil, err
	}
	return t.guard(conn, func() {}), nil
}

func (t *transport) WriteTo(packet []byte, address string) (time.Time, error) {
	return t.WriteToAddress(packet, memberlist.Address{Addr: address})
}

func (t *transport) DialTimeout(address string, timeout time.Duration) (net.Conn, error) {
	return t.DialAddressTimeout(memberlist.Address{Addr: address}, timeout)
}

func (t *transport) FinalAdvertiseAddr(string, int) (net.IP, int, error) {
	return t.advertised.Addr().AsSlice(), int(t.advertised.Port()), nil
}

func (t *transport) PacketCh() <-chan *memberlist.Packet { return t.packets }
func (t *transport) StreamCh() <-chan net.Conn           { return t.streams }
func (t *transport) Shutdown() error                     { return nil } // the end of ctx stops the transport

// guard checks what is read from conn, and closes it when the transport stops. It calls closed once memberlist has closed it.
func (t *transport) guard(conn net.Conn, closed func()) net.Conn {
	unbind := context.AfterFunc(t.ctx, func() { conn.Close() })
	return guardedConn{&guardedStream{Conn: conn}, sync.OnceFunc(func() { unbind(); closed() })}
}

type guardedConn struct {
	net.Conn
	release func()
}

func (c guardedConn) Close() error {
	defer c.release()
	return c.Conn.Close()
}
