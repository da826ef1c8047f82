package port

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/netip"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"chubby/internal/pki"
	"chubby/internal/sockerr"
)

const patience = 30 * time.Second

var authority = must(pki.NewAuthority())

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func issue(role pki.Role) *pki.Credentials {
	return must(authority.Issue(pki.Identity{ID: pki.NewID(), Name: string(role), Role: role}, nil))
}

func open(t *testing.T, revoked func(pki.Identity) bool) *Port {
	p := must(Listen(Config{Address: "127.0.0.1:0", Credentials: issue(pki.RoleReplica), Revoked: revoked}))
	t.Cleanup(func() { p.Close() })
	return p
}

func accept(t *testing.T, p *Port, service string) (net.Conn, pki.Identity) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	conn, peer, err := p.Accept(ctx, service)
	if err != nil {
		t.Fatalf("no connection to %s", service)
	}
	return conn, peer
}

func link(t *testing.T, from, to *Port, service string) (dialled, accepted net.Conn) {
	t.Helper()
	dialled = must(from.Dial(t.Context(), to.Addr().String(), service, to.credentials.Load().Identity.ID))
	accepted, peer := accept(t, to, service)
	if peer != from.credentials.Load().Identity {
		t.Fatalf("accepted %+v, want %+v", peer, from.credentials.Load().Identity)
	}
	return dialled, accepted
}

func wantOpen(t *testing.T, a, b net.Conn) {
	t.Helper()
	must(a.Write([]byte("x")))
	must(io.ReadFull(b, make([]byte, 1)))
}

// wantClosed waits less than handshakeTimeout, which would close a stranger anyway.
func wantClosed(t *testing.T, conn net.Conn) {
	t.Helper()
	_ = conn.SetReadDeadline(time.Now().Add(handshakeTimeout - time.Second))
	if _, err := io.Copy(io.Discard, conn); os.IsTimeout(err) {
		t.Fatal("the connection is still open")
	}
}

func TestServicesShareThePort(t *testing.T) {
	a, b := open(t, nil), open(t, nil)
	if tcp, udp := b.Addr().String(), b.Packets().LocalAddr().String(); tcp != udp {
		t.Errorf("TCP is on %s and UDP on %s", tcp, udp)
	}
	must(a.Dial(t.Context(), b.Addr().String(), pki.ServiceClient, "")) // never accepted, and in nobody's way
	for _, service := range []string{pki.ServiceRaft, pki.ServiceRelay, pki.ServiceGossip} {
		dialled, accepted := link(t, a, b, service)
		wantOpen(t, dialled, accepted)
	}
	if _, err := a.Dial(t.Context(), b.Addr().String(), pki.ServiceRaft, "somebody else"); !errors.Is(err, pki.ErrWrongMember) || sockerr.IsRefused(err) {
		t.Errorf("dialling the wrong member: %v", err)
	}
}

func TestBusyPortSaysWhatToDo(t *testing.T) {
	tcpOnly, udpOnly := open(t, nil), open(t, nil)
	tcpOnly.udp.Close()
	udpOnly.tcp.Close()
	for _, p := range []*Port{tcpOnly, udpOnly} {
		_, err := Listen(Config{Address: p.Addr().String(), Credentials: p.credentials.Load()})
		if err == nil || !strings.Contains(err.Error(), "stop the program that uses the port") {
			t.Errorf("got %v", err)
		}
	}
}

func TestCloseEndsEverythingAndRefuses(t *testing.T) {
	a, b := open(t, nil), open(t, nil)
	silent := must(net.Dial("tcp", b.Addr().String()))
	defer silent.Close()
	dialled, _ := link(t, a, b, pki.ServiceRaft)
	b.Close()
	wantClosed(t, dialled)
	wantClosed(t, silent)
	if _, err := a.Dial(t.Context(), b.Addr().String(), pki.ServiceRaft, ""); !sockerr.IsRefused(err) {
		t.Errorf("dialling a closed port: %v", err)
	}
	if _, _, err := b.Listener(pki.ServiceRaft).Accept(); !errors.Is(err, net.ErrClosed) {
		t.Errorf("accepting on a closed port: %v", err)
	}
}

func TestRevocationClosesAndRefusesBothWays(t *testing.T) {
	good, bad := open(t, nil), open(t, nil)
	var revoked atomic.Bool
	p := open(t, func(id pki.Identity) bool { return revoked.Load() && id == bad.credentials.Load().Identity })
	kept, keptHere := link(t, good, p, pki.ServiceRelay)
	inbound, _ := link(t, bad, p, pki.ServiceRelay)
	_, outbound := link(t, p, bad, pki.ServiceRaft)

	revoked.Store(true)
	p.CloseRevoked()
	wantClosed(t, inbound)
	wantClosed(t, outbound)
	wantOpen(t, kept, keptHere)
	again := must(bad.Dial(t.Context(), p.Addr().String(), pki.ServiceRelay, ""))
	if _, err := again.Read(make([]byte, 1)); !errors.Is(pki.Explain(err), pki.ErrRefused) {
		t.Errorf("a revoked member's next connection: %v", err)
	}
	if _, err := p.Dial(t.Context(), bad.Addr().String(), pki.ServiceRaft, ""); err == nil {
		t.Error("dialled a revoked member")
	}
}

func TestRevocationDuringAHandshake(t *testing.T) {
	var asked atomic.Int32
	a, p := open(t, nil), open(t, func(pki.Identity) bool { return asked.Add(1) > 1 })
	wantClosed(t, must(a.Dial(t.Context(), p.Addr().String(), pki.ServiceRelay, "")))
}

func TestOnlyClientsWaitForATurn(t *testing.T) {
	a, b := open(t, nil), open(t, nil)
	for range cap(b.turns) {
		b.turns <- struct{}{}
	}
	link(t, a, b, pki.ServiceRaft)
	ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	if _, err := a.Dial(ctx, b.Addr().String(), pki.ServiceClient, ""); err == nil {
		t.Error("a client's handshake ran without a turn")
	}
	link(t, a, b, pki.ServiceRelay)
	go func() {
		time.Sleep(10 * backlogWait)
		<-b.turns
	}()
	link(t, a, b, pki.ServiceClient)
	if b.LastBacklog().IsZero() || !a.LastBacklog().IsZero() {
		t.Error("only the port at which a client queued has had a backlog")
	}
}

func TestASpareConnectionIsRefusedWhileClientsQueue(t *testing.T) {
	a, b := open(t, nil), open(t, nil)
	dialled, accepted := link(t, a, b, pki.ServiceSpare)
	wantOpen(t, dialled, accepted)
	queueingUntil := time.Now().Add(time.Hour)
	b.backlogged.Store(&queueingUntil)
	if _, err := a.Dial(t.Context(), b.Addr().String(), pki.ServiceSpare, ""); err == nil {
		t.Error("a spare connection took a turn from the queue")
	}
	link(t, a, b, pki.ServiceClient)
}

func TestStalledHandshakesHoldNoTurn(t *testing.T) {
	a, b := open(t, nil), open(t, nil)
	for range cap(b.turns) + 1 {
		stalled := make(chan struct{})
		config := issue(pki.RoleClient).DialConfig(pki.ServiceClient, "")
		config.VerifyConnection = func(tls.ConnectionState) error {
			close(stalled)
			<-t.Context().Done()
			return t.Context().Err()
		}
		go func() { _, _ = tls.Dial("tcp", b.Addr().String(), config) }()
		<-stalled
		if len(b.turns) != 0 {
			t.Fatal("a turn is held while waiting for the peer")
		}
	}
	link(t, a, b, pki.ServiceRelay)
}

func TestStrangersCannotLockMembersOut(t *testing.T) {
	a, b := open(t, nil), open(t, nil)
	b.strangers.mu.Lock()
	b.strangers.limit = 4
	b.strangers.mu.Unlock()
	member, memberHere := link(t, a, b, pki.ServiceRaft)
	invitation := pki.Invitation{Fingerprint: authority.Fingerprint()}
	enrolling := must(tls.Dial("tcp", b.Addr().String(), invitation.DialConfig()))
	accepted, peer := accept(t, b, pki.ServiceEnrol)
	if wantOpen(t, enrolling, accepted); peer != (pki.Identity{}) {
		t.Errorf("a newcomer is %+v", peer)
	}
	idle := []net.Conn{enrolling}
	for range 10 {
		idle = append(idle, must(net.Dial("tcp", b.Addr().String())))
		defer idle[len(idle)-1].Close()
	}
	for _, conn := range idle[:len(idle)-4] {
		wantClosed(t, conn)
	}
	wantOpen(t, member, memberHere)
	link(t, a, b, pki.ServiceRelay)
}

func TestACrowdLosesTheLastInItsQueue(t *testing.T) {
	s, evicted := strangers{limit: 3}, -1
	for i, begun := range []bool{true, true, false, false} {
		var queued atomic.Bool
		queued.Store(begun)
		s.add(netip.MustParseAddr("10.0.0.1"), &queued, func() { evicted = i })
	}
	if evicted != 1 {
		t.Errorf("connection %d was evicted", evicted)
	}
}

func TestTheBusiestHostIsEvictedFirst(t *testing.T) {
	s := strangers{limit: 3}
	var evicted []int
	var leaves []func()
	for i, host := range []string{"10.0.0.1", "10.0.0.2", "10.0.0.2", "10.0.0.2", "10.0.0.3"} {
		leaves = append(leaves, s.add(netip.MustParseAddr(host), new(atomic.Bool), func() { evicted = append(evicted, i) }))
	}
	for _, leave := range leaves {
		leave()
	}
	if !slices.Equal(evicted, []int{1, 2}) || s.count != 0 || len(s.byHost) != 0 {
		t.Errorf("evicted %v, and %d are left", evicted, s.count)
	}
}
