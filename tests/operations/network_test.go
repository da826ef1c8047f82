package operations

import (
	"context"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"net/netip"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/net/dns/dnsmessage"

	"chubby/client"
	"chubby/tests/cell"
)

func TestLosingGossipCostsNeitherLockNorVote(t *testing.T) {
	t.Parallel()
	const lease = 3 * time.Second
	flags := []string{"--replace-voter-after", lease.String()}
	c := cell.Start(t, cell.Options{Replicas: 6, Agents: 1, Proxied: true, Flags: flags})
	roles := func() map[string]string {
		roles := map[string]string{}
		for _, m := range c.Status().Members {
			roles[m.Name] = m.Role
		}
		return roles
	}
	before, holder := roles(), c.Member("a1").Connect(client.Options{Lease: lease})
	hold := cell.Lock(t, holder, "/l", exclusive)
	voter := c.Followers()[0]
	if before[voter.Name] != "voter" {
		voter = c.Followers()[1]
	}
	c.PartitionGossip(c.Member("a1"), voter)
	// The status would not do here. It is the master's view, and should the voter be elected, it still hears the agent.
	for _, m := range c.Members {
		if m != voter && !m.Agent {
			cell.Eventually(t, m.Name+"'s gossip to give up on both", func() bool { return gossipHasLost(m, "a1") && gossipHasLost(m, voter.Name) })
		}
	}
	time.Sleep(lease + time.Second) // long enough to lose a lease or a vote
	cell.Stands(t, holder, hold)
	for name, role := range roles() {
		cell.Expect(t, role == before[name], "%s went from %s to %s", name, before[name], role)
	}
}

// gossipHasLost reports whether the last that a member has logged of another is that it does not answer.
func gossipHasLost(m *cell.Member, name string) bool {
	log := m.Log()
	return strings.LastIndex(log, `"member does not answer" name=`+name) > strings.LastIndex(log, `"member is up" name=`+name)
}

// namedHost is the address of every name that this process looks up.
var namedHost atomic.Pointer[netip.Addr]

func init() {
	net.DefaultResolver = &net.Resolver{PreferGo: true, Dial: func(context.Context, string, string) (net.Conn, error) {
		host := namedHost.Load()
		if host == nil { // a session of another test has learnt a member's name
			return nil, errors.New("this test gives its own process no name server")
		}
		near, far := net.Pipe()
		go answerDNS(far, *host)
		return near, nil
	}}
}

func TestSessionFollowsANameToNewAddresses(t *testing.T) {
	t.Parallel()
	c := cell.Start(t, cell.Options{})
	oldHost := netip.MustParseAddrPort(c.Members[0].Address).Addr()
	namedHost.Store(&oldHost)
	s := c.Connect(client.Options{Lease: long.Lease, Cell: strings.ReplaceAll(c.Addresses(), oldHost.String(), "cell.test.")})
	hold := cell.Lock(t, s, "/l", exclusive)

	octets := oldHost.As4()
	octets[1] ^= 128 // as much this process's own as the old one
	newHost := netip.AddrFrom4(octets)
	for _, m := range c.Members {
		m.Kill()
		m.Listen = strings.Replace(m.Listen, oldHost.String(), newHost.String(), 1)
		m.Address = m.Listen
	}
	for _, m := range c.Members {
		m.Start("--listen", m.Listen, "--seeds", c.Members[0].Listen)
	}
	c.WaitReady()
	namedHost.Store(&newHost)
	cell.Write(t, s, "/f", "from the same session")
	cell.Stands(t, s, hold)
}

// answerDNS answers one query on a stream, giving every name the same address.
func answerDNS(conn net.Conn, host netip.Addr) {
	defer conn.Close()
	var size uint16
	var m dnsmessage.Message
	if binary.Read(conn, binary.BigEndian, &size) != nil {
		return
	}
	query := make([]byte, size)
	if _, err := io.ReadFull(conn, query); err != nil || m.Unpack(query) != nil {
		return
	}
	answerWith(&m, host)
	if answer, err := m.Pack(); err == nil {
		_, _ = conn.Write(append(binary.BigEndian.AppendUint16(nil, uint16(len(answer))), answer...))
	}
}

// answerWith turns a query into its answer.
func answerWith(m *dnsmessage.Message, host netip.Addr) {
	m.Response, m.Authoritative = true, true
	if q := m.Questions[0]; q.Type == dnsmessage.TypeA {
		m.Answers = []dnsmessage.Resource{{
			Header: dnsmessage.ResourceHeader{Name: q.Name, Type: q.Type, Class: q.Class},
			Body:   &dnsmessage.AResource{A: host.As4()},
		}}
	}
}
