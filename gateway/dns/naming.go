package dns

import (
	"encoding/hex"
	"net/netip"
	"strings"

	"github.com/miekg/dns"

	"chubby/internal/wire"
)

// Names are written as miekg/dns writes them: with the final dot, and with a backslash for any odd byte. That text is
// all ASCII. The zone keeps it in lower case.

const (
	maxLabelBytes = 63
	maxNameBytes  = 253 // without the final dot or any backslash

	// maxDomainBytes leaves room for the names in the SOA, and keeps every negative answer within 512 bytes.
	maxDomainBytes = 128

	addressPrefix = "addr-"
)

// naming gives the paths under a directory their names under a domain.
type naming struct {
	root string
	apex string // the domain's own name
}

func newNaming(root, domain string) (naming, error) {
	root, invalid := wire.CleanPath(root)
	if invalid != nil {
		return naming{}, invalid
	}
	name := strings.TrimSuffix(strings.TrimPrefix(strings.TrimSpace(domain), "."), ".")
	if !isHostName(name) || len(name) > maxDomainBytes {
		return naming{}, wire.Errorf(wire.Code_INVALID_ARGUMENT,
			"bad domain %q: write it as chubby or cell.example.com, in letters, digits and hyphens, and in at most %d bytes", domain, maxDomainBytes)
	}
	return naming{root, strings.ToLower(name) + "."}, nil
}

// nameOf returns the name of a path at or under the root, or "" if DNS cannot carry it. The dots in a file's name part
// labels, so the file web/a.example.com is a.example.com.web.chubby.
func (n naming) nameOf(path string) string {
	if path == n.root {
		return n.apex
	}
	rest := strings.TrimPrefix(path, wire.Join(n.root, ""))
	if len(rest)+len(n.apex) > maxNameBytes {
		return ""
	}
	name := strings.TrimSuffix(n.apex, ".")
	for part := range strings.SplitSeq(rest, "/") {
		name = part + "." + name
	}
	packed := make([]byte, 0, len(name)+2)
	for label := range strings.SplitSeq(name, ".") {
		if label == "" || len(label) > maxLabelBytes {
			return ""
		}
		packed = append(append(packed, byte(len(label))), label...)
	}
	name, _, err := dns.UnpackDomainName(append(packed, 0), 0)
	if err != nil {
		return ""
	}
	return strings.ToLower(name)
}

// contains reports whether a name in lower case is the apex or lies under it.
func (n naming) contains(name string) bool {
	for len(name) > len(n.apex) {
		_, name = cutLabel(name)
	}
	return name == n.apex
}

// cutLabel splits a name after its first label.
func cutLabel(name string) (label, parent string) {
	next, _ := dns.NextLabel(name, 0)
	return strings.TrimSuffix(name[:next], "."), name[next:]
}

// isHostName reports whether resolvers would take a name, without its final dot, for that of a host.
func isHostName(name string) bool {
	if len(name) > maxNameBytes {
		return false
	}
	odd := func(r rune) bool {
		return (r < 'a' || r > 'z') && (r < 'A' || r > 'Z') && (r < '0' || r > '9') && r != '-' && r != '_'
	}
	for label := range strings.SplitSeq(name, ".") {
		if label == "" || len(label) > maxLabelBytes || label[0] == '-' || label[len(label)-1] == '-' || strings.ContainsFunc(label, odd) {
			return false
		}
	}
	return true
}

// addressName names one of the addresses behind a name: addr-0a000007.web.chubby. Where that would be too long, the
// name itself has to do.
func addressName(ip netip.Addr, parent string) string {
	name := addressPrefix + hex.EncodeToString(ip.AsSlice()) + "." + parent
	if len(name) > maxNameBytes+1 {
		return parent
	}
	return name
}

// parseAddressLabel undoes addressName for the first label.
func parseAddressLabel(label string) (netip.Addr, bool) {
	digits, ok := strings.CutPrefix(label, addressPrefix)
	raw, err := hex.DecodeString(digits)
	if !ok || err != nil {
		return netip.Addr{}, false
	}
	return netip.AddrFromSlice(raw)
}
