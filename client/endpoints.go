package client

import (
	"context"
	"crypto/tls"
	"errors"
	"io/fs"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"chubby/internal/hostport"
	"chubby/internal/local"
	"chubby/internal/pki"
	"chubby/internal/quick"
	"chubby/internal/wire"
)

// endpoints is where a cell may be found, and how to reach it.
type endpoints struct {
	connect         func(ctx context.Context, address string) (net.Conn, error)
	credentials     atomic.Pointer[pki.Credentials] // nil if connections need no handshake
	credentialsPath string
	given           []string // from the user; names in them are resolved at each dial
	local           bool
	// guessed is true of the socket of `chubby dev` while nobody has named it or been found at it.
	guessed atomic.Bool
	spare   spare

	mu      sync.Mutex
	last    string   // where the session was last welcomed
	learned []string // from the cell, beginning with the replica that said so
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
	e := &endpoints{given: []string{cell}, local: local.IsAddress(cell), connect: o.Dial}
	e.guessed.Store(unnamed && cell != local.ServiceAddress())
	if !e.local {
		if err := e.useNetwork(cell, credentials); err != nil {
			return nil, err
		}
	} else if e.connect == nil {
		e.connect = local.Dial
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
	if e.given, err = parseAddresses(cell); err != nil || e.connect != nil {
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
	e.credentials.Store(credentials)
	e.credentialsPath, _ = filepath.Abs(credentialsPath) // without one, they are not renewed
	e.connect = func(ctx context.Context, address string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "tcp", address)
	}
	return nil
}

// dial calls handshaking once the host has taken the connection, if a handshake is to follow.
func (e *endpoints) dial(ctx context.Context, address, service string, handshaking func()) (net.Conn, error) {
	raw, err := e.connect(ctx, address)
	if err != nil {
		return nil, err
	}
	raw, credentials := quick.Conn(raw), e.credentials.Load()
	if credentials == nil {
		return raw, nil
	}
	handshaking()
	conn := tls.Client(raw, credentials.DialConfig(service, ""))
	if err := conn.HandshakeContext(ctx); err != nil {
		raw.Close()
		return nil, err
	}
	return conn, nil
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

// all lists the addresses to try: that of the spare, the last that worked, and then the others in no order, so that
// clients spread over the replicas.
func (e *endpoints) all() []string {
	spare := e.spare.address()
	e.mu.Lock()
	defer e.mu.Unlock()
	var all []string
	for _, address := range slices.Concat([]string{spare, e.last}, shuffled(e.learned), shuffled(e.given)) {
		if address != "" && !slices.Contains(all, address) {
			all = append(all, address)
		}
	}
	return all
}

// otherReplicas lists those apart from the one that the session is with: that of the spare, and the rest in no order.
func (e *endpoints) otherReplicas() []string {
	spare := e.spare.address()
	e.mu.Lock()
	defer e.mu.Unlock()
	others := shuffled(e.learned[min(1, len(e.learned)):])
	if i := slices.Index(others, spare); i > 0 {
		others[0], others[i] = others[i], others[0]
	}
	return others
}

// lacksSpare is false if connections need no handshake, since a spare would then save nothing.
func (e *endpoints) lacksSpare() bool { return e.credentials.Load() != nil && e.spare.lacking() }

// reach is dial for a client's Hello. A session's takes the spare, if that leads to the address.
func (e *endpoints) reach(ctx context.Context, address string, hello *wire.Hello, handshaking func()) (net.Conn, error) {
	if hello.Session != 0 {
		if conn := e.spare.take(address, e.credentials.Load()); conn != nil {
			handshaking() // its Hello may queue behind a crowd's
			return conn, nil
		}
	}
	return e.dial(ctx, address, pki.ServiceClient, handshaking)
}

func shuffled(addresses []string) []string {
	addresses = slices.Clone(addresses)
	rand.Shuffle(len(addresses), reflect.Swapper(addresses))
	return addresses
}

func (e *endpoints) learn(at string, replicas []string) {
	if len(replicas) > 0 {
		e.spare.dropIfAt(replicas[0])
	}
	if !e.local {
		e.mu.Lock()
		defer e.mu.Unlock()
		e.last, e.learned = at, replicas
	}
}

func noCellHere(cause string) error {
	return wire.Errorf(wire.Code_UNAVAILABLE, "no cell runs on this host (%s); start one with `chubby dev`, install the service, or name one with --cell or --credentials (CHUBBY_CELL, CHUBBY_CREDENTIALS)", cause)
}
