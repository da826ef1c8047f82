// Package local is the socket between a host's programs and its daemon, and what
// the operating system can prove about the program at the other end.
//
// An address is "unix:PATH" on Linux and "pipe:NAME" on Windows.
package local

import (
	"context"
	"errors"
	"fmt"
	"hash/fnv"
	"net"
	"os"
	"strings"
)

// ServiceGroup is the group whose members may use the system service's socket.
const ServiceGroup = "chubby"

// IsAddress reports whether address names a local socket, of any platform.
func IsAddress(address string) bool {
	return strings.HasPrefix(address, "unix:") || strings.HasPrefix(address, "pipe:")
}

func nameIn(address string) (string, error) {
	name, found := strings.CutPrefix(address, scheme)
	if !found || name == "" {
		return "", fmt.Errorf("%w: a local address on this system is %s, not %q", os.ErrInvalid, addressForm, address)
	}
	return name, nil
}

// Listen opens a socket for the daemon's user, for root (Administrators) and,
// unless group is empty, for that group. It replaces a socket left by a crash,
// but neither a live one nor any other file. Closing removes the socket.
func Listen(address, group string) (net.Listener, error) {
	name, err := nameIn(address)
	if err != nil {
		return nil, err
	}
	listener, err := listen(name, group)
	if err != nil {
		return nil, fmt.Errorf("cannot listen on %s: %w", address, err)
	}
	return listener, nil
}

var errInUse = errors.New("another daemon is serving it; stop that one, or choose another socket")

// Dial connects to a daemon. The error wraps os.ErrInvalid for a bad address,
// os.ErrPermission for a socket that is closed to this user, and os.ErrNotExist
// where there is none.
func Dial(ctx context.Context, address string) (net.Conn, error) {
	name, err := nameIn(address)
	if err != nil {
		return nil, err
	}
	conn, err := dial(ctx, name)
	switch {
	case errors.Is(err, os.ErrPermission):
		return nil, fmt.Errorf("connect to %s: %w; run as the daemon's user or, for the service, join the group %q and log in again", address, err, ServiceGroup)
	case err != nil:
		return nil, fmt.Errorf("connect to %s: %w", address, err)
	}
	return conn, nil
}

// DefaultAddress is where a program with no settings finds its cell: at the
// system service if one is installed, even while that restarts, and otherwise
// at this user's `chubby dev`.
func DefaultAddress(getenv func(string) string) (string, error) {
	if serviceInstalled() {
		return ServiceAddress(), nil
	}
	return DevAddress(getenv)
}

// Peer is the program at the other end of a local connection, by the operating system's word.
type Peer struct {
	// User is an account's name, with any @ turned into %. Accounts in containers
	// are not the host's, so they are named "container:UID".
	User string
	// Unnamed says that User is only the account's number so far, and that Name has to ask the directory.
	Unnamed bool
	// Hidden says that /proc does not show the process, which might therefore be in a container.
	Hidden bool
	// Privileged is true for root (an elevated administrator) and for the daemon's
	// own user, but never in a container.
	Privileged bool
	// PID and PIDNamespace are what the process would state of itself. Each is 0 where unknown.
	PID          uint32
	PIDNamespace uint64
	// Process is nil where death cannot be proved. The caller must close it.
	Process *Process
}

// Is reports whether a client that states this pid and namespace is the peer
// itself, and not somebody whose connection the peer forwards.
func (p Peer) Is(pid uint32, pidNamespace uint64) bool {
	return pid != 0 && pid == p.PID && pidNamespace != 0 && pidNamespace == p.PIDNamespace
}

// plainUser keeps a directory account such as alice@example.org from passing for alice.
func plainUser(name string) string { return strings.ReplaceAll(name, "@", "%") }

func hashOf(text string) uint64 {
	h := fnv.New64a()
	h.Write([]byte(text))
	return h.Sum64()
}
