// Package hostport reads network addresses as people write them: HOST:PORT, or HOST alone. An IPv6
// address needs its brackets only in front of a port.
package hostport

import (
	"cmp"
	"net"
	"net/netip"
	"strconv"
	"strings"
	"unicode"
)

// Split returns an address's host, without brackets, and its port, which is fallback for a host alone.
// It checks nothing: ":9" has an empty host, and "db1:" an empty port.
func Split(address, fallback string) (host, port string) {
	host, port, err := net.SplitHostPort(address)
	if err != nil {
		return strings.Trim(address, "[]"), fallback
	}
	return host, port
}

// Host returns an address's host, without brackets.
func Host(address string) string {
	host, _ := Split(address, "")
	return host
}

// WithPort returns HOST:PORT, with the given port if the address names none.
func WithPort(address, fallback string) string {
	host, port := Split(address, "")
	return net.JoinHostPort(host, cmp.Or(port, fallback))
}

// Fields returns the items of a list that is written with commas or white space.
func Fields(list string) []string {
	return strings.FieldsFunc(list, func(r rune) bool { return r == ',' || unicode.IsSpace(r) })
}

// ParsePort returns a port's number, which may be 0.
func ParsePort(port string) (number uint16, ok bool) {
	parsed, err := strconv.ParseUint(port, 10, 16)
	return uint16(parsed), err == nil
}

// IsIP reports whether a host is an IP address, and not a name.
func IsIP(host string) bool {
	_, err := netip.ParseAddr(host)
	return err == nil
}

// IsWildcard reports whether a host means every interface, as "" and 0.0.0.0 do.
func IsWildcard(host string) bool {
	ip, err := netip.ParseAddr(host)
	return host == "" || err == nil && ip.Unmap().IsUnspecified()
}
