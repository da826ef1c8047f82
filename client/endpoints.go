package client

import (
	"context"
	"crypto/tls"
	"errors"
	"io/fs"
	"net"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"chubby/internal/hostport"
	"chubby/internal/local"
	"chubby/internal/pki"
	"chubby/internal/wire"
)

// endpoints is where a cell may be found, and how to reach it.
type endpoints struct {
	dial  func(ctx context.Context, address string) (net.Conn, error)
	given []string // from the user; names in them are resolved at each dial
	local bool
	// guessed is true of the socket of `chubby dev` while nobody has named it or been found at it.
	guessed atomic.Bool

	mu      sync.Mutex
	learned []string // from the cell, its master first
}

func findEndpoints(o Options) (*endpoints, error) {
	cell, credentials := strings.TrimSpace(o.Cell), o.Credentials
	if cell == "" && o.Cell != "" {
		return nil, wire.Errorf(wire.Code_INVALID_ARGUMENT, "the cell's address is blank; give it a value, or leave it out")
	}
	if env := strings.TrimSpace(o.Getenv("CHUBBY_CELL")); cell == "" && (credentials == "" || !local.IsAddress(env)) {
		cell = env
	}
	if credentials == "" {
		credentials = strings.TrimSpace(o.Getenv("CHUBBY_CREDENTIALS"))
	}
	if mixesSocketWithOthers(cell) {
		return nil, wire.Errorf(wire.Code_INVALID_ARGUMENT, "bad cell address %q: a local socket cannot be part of a list; give it alone, or only host[:port],...", cell)
	}
	unnamed := cell == "" && credentials == ""
	if unnamed {
		var err error
		if cell, err = local.DefaultAddress(o.Getenv); err != nil {
			return nil, noCellHere(err.Error())
		}
	}
	e := &endpoints{given: []string{cell}, local: local.IsAddress(cell), dial: o.Dial}
	e.guessed.Store(unnamed && cell != local.ServiceAddress())
	if !e.local {
		if err := e.useNetwork(cell, credentials); err != nil {
			return nil, err
		}
	} else if e.dial == nil {
		e.dial = local.Dial
	}
	return e, nil
}

// mixesSocketWithOthers tells a list such as "unix:/run/chubby.sock,db1" from the path of a socket
// that has a comma in it, such as "unix:/data/a,b/chubby.sock".
func mixesSocketWithOthers(cell string) bool {
	items := strings.Split(cell, ",")
	if len(items) == 1 {
		return false
	}
	if slices.ContainsFunc(items[1:], func(item string) bool { return local.IsAddress(strings.TrimSpace(item)) }) {
		return true
	}
	if _, err := parseAddresses(items[len(items)-1]); err != nil || !local.IsAddress(cell) {
		return false
	}
	_, err := os.Stat(strings.TrimPrefix(cell, "unix:"))
	return err != nil
}

func (e *endpoints) useNetwork(cell, credentialsPath string) (err error) {
	if e.given, err = parseAddresses(cell); err != nil || e.dial != nil {
		return err
	}
	if credentialsPath == "" {
		return wire.Errorf(wire.Code_PERMISSION_DENIED, "reaching %q over the network needs credentials: make them with `chubby credentials issue NAME -o FILE`, and pass --credentials or set CHUBBY_CREDENTIALS", cell)
	}
	credentials, err := pki.LoadCredentials(credentialsPath)
	if errors.Is(err, fs.ErrPermission) {
		return wire.Errorf(wire.Code_PERMISSION_DENIED, "%v", err)
	} else if err != nil {
		return wire.Errorf(wire.Code_INVALID_ARGUMENT, "%v", err)
	}
	if len(e.given) == 0 {
		e.given = credentials.Addresses
	}
	if len(e.given) == 0 {
		return wire.Errorf(wire.Code_INVALID_ARGUMENT, "the credentials in %q name no address; pass --cell or set CHUBBY_CELL", credentialsPath)
	}
	dialer := tls.Dialer{Config: credentials.DialConfig(pki.ServiceClient, "")}
	e.dial = func(ctx context.Context, address string) (net.Conn, error) {
		return dialer.DialContext(ctx, "tcp", address)
	}
	return nil
}

func parseAddresses(list string) ([]string, error) {
	var addresses []string
	for _, item := range hostport.Fields(list) {
		host, port := hostport.Split(item, wire.DefaultPort)
		number, ok := hostport.ParsePort(port)
		if !ok || number == 0 || host == "" || !hostport.IsIP(host) && strings.ContainsAny(host, `/\:`) {
			return nil, wire.Errorf(wire.Code_INVALID_ARGUMENT, "bad cell address %q: write host[:port],... or unix:PATH (pipe:NAME on Windows)", item)
		}
		addresses = append(addresses, net.JoinHostPort(host, port))
	}
	return addresses, nil
}

// all lists the addresses to try, the likeliest first.
func (e *endpoints) all() []string {
	e.mu.Lock()
	defer e.mu.Unlock()
	var all []string
	for _, address := range slices.Concat(e.learned, e.given) {
		if !slices.Contains(all, address) {
			all = append(all, address)
		}
	}
	return all
}

func (e *endpoints) learn(master string, replicas []string) {
	if !e.local {
		e.mu.Lock()
		defer e.mu.Unlock()
		e.learned = append([]string{master}, replicas...)
	}
}

func noCellHere(cause string) error {
	return wire.Errorf(wire.Code_UNAVAILABLE, "no cell runs on this host (%s); start one with `chubby dev`, install the service, or name one with --cell or --credentials (CHUBBY_CELL, CHUBBY_CREDENTIALS)", cause)
}
