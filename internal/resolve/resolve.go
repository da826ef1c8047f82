// Package resolve looks up the names of a cell's members, so that the cell can outlast an outage of DNS.
//
// An election needs new connections between the replicas that are left, and the master's host may
// have been the name server too. So the last answer for each name is kept, and stands in when a new
// one fails or is slow. An address that is out of date harms nothing: every connection checks which
// member it has reached.
package resolve

import (
	"context"
	"log/slog"
	"net"
	"net/netip"
	"slices"
	"sync"
	"time"

	"chubby/internal/hostport"
	"chubby/internal/wait"
)

const (
	freshAnswerWait = 50 * time.Millisecond // before the last answer is used
	lookUpTimeout   = 10 * time.Second
	maxNames        = 8192

	retryPause          = time.Second
	retriesPerComplaint = 60
)

// lookUp is one question to the system's resolver. It goes on when those who asked have given up.
type lookUp struct {
	began time.Time
	done  chan struct{}
	err   error // set before done is closed
}

// name is guarded by mu.
type name struct {
	ips     []netip.Addr // the last answer, IPv4 first
	pending *lookUp
}

var (
	mu    sync.Mutex // guards names
	names = map[string]*name{}

	lookUpHost = func(ctx context.Context, host string) ([]netip.Addr, error) {
		return net.DefaultResolver.LookupNetIP(ctx, "ip", host)
	}
)

// Address returns what HOST:PORT stands for. The first result is the one that a listener on it binds.
// If the name is the trouble, the error is a *net.DNSError.
func Address(ctx context.Context, address string) ([]netip.AddrPort, error) {
	if literal, err := netip.ParseAddrPort(address); err == nil {
		return []netip.AddrPort{netip.AddrPortFrom(literal.Addr().Unmap(), literal.Port())}, nil
	}
	host, service, err := net.SplitHostPort(address)
	if err != nil {
		return nil, err
	}
	port, err := net.LookupPort("tcp", service)
	if err != nil {
		return nil, err
	}
	ips, err := addressesOf(ctx, host)
	var resolved []netip.AddrPort
	for _, ip := range ips {
		resolved = append(resolved, netip.AddrPortFrom(ip, uint16(port)))
	}
	return resolved, err
}

func addressesOf(ctx context.Context, host string) ([]netip.Addr, error) {
	mu.Lock()
	n := refreshLocked(host)
	l := n.pending
	var tooSlow <-chan time.Time
	if n.ips != nil {
		tooSlow = time.After(freshAnswerWait - time.Since(l.began))
	}
	mu.Unlock()

	var err error = &net.DNSError{Name: host, Err: "no answer yet", IsTimeout: true}
	select {
	case <-l.done:
		err = l.err
	case <-tooSlow:
	case <-ctx.Done():
	}
	mu.Lock()
	defer mu.Unlock()
	if n.ips == nil {
		return nil, err
	}
	return n.ips, nil
}

// Prepare has a name looked up in the background, unless it has an answer already.
func Prepare(address string) {
	host, _, err := net.SplitHostPort(address)
	if err != nil || hostport.IsIP(host) {
		return
	}
	mu.Lock()
	defer mu.Unlock()
	if n := names[host]; n == nil || n.ips == nil {
		refreshLocked(host)
	}
}

// refreshLocked returns a host's entry, with a look-up pending.
func refreshLocked(host string) *name {
	n := names[host]
	if n == nil {
		for other := range names {
			if len(names) < maxNames {
				break
			}
			delete(names, other)
		}
		n = &name{}
		names[host] = n
	}
	if n.pending == nil {
		n.pending = &lookUp{began: time.Now(), done: make(chan struct{})}
		go n.run(n.pending, host)
	}
	return n
}

func (n *name) run(l *lookUp, host string) {
	ctx, cancel := context.WithTimeout(context.Background(), lookUpTimeout)
	defer cancel()
	ips, err := lookUpHost(ctx, host)
	for i, ip := range ips {
		ips[i] = ip.Unmap()
	}
	slices.SortStableFunc(ips, func(a, b netip.Addr) int { return a.BitLen() - b.BitLen() })
	mu.Lock()
	defer mu.Unlock()
	if l.err, n.pending = err, nil; err == nil {
		n.ips = ips
	}
	close(l.done)
}

// Await is Address for one of the member's own. A host can be up before its name is in DNS, so it tries until
// ctx ends. Meanwhile it logs the consequence: what the member cannot do without that address.
func Await(ctx context.Context, address string, log *slog.Logger, consequence string) (netip.AddrPort, error) {
	for attempt := 0; ; attempt++ {
		resolved, err := Address(ctx, address)
		switch {
		case err == nil:
			return resolved[0], nil
		case ctx.Err() != nil:
			return netip.AddrPort{}, ctx.Err()
		case attempt%retriesPerComplaint == 0:
			log.Warn("cannot resolve this member's own name, and keeps trying; until then "+consequence, "address", address, "error", err)
		}
		wait.Sleep(ctx, retryPause)
	}
}
