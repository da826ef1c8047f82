package dns

import (
	"bytes"
	"net/netip"
	"strings"

	"chubby/internal/hostport"
)

// maxEndpointBytes is more than the longest host name with a port.
const maxEndpointBytes = 300

// endpoint is where a server is. It has either an address or a host name.
type endpoint struct {
	ip   netip.Addr
	host string // in lower case, with the final dot
	port uint16 // 0 if none was given
}

// parseEndpoint reads HOST[:PORT], with any white space around it and the mark that Windows editors put first.
func parseEndpoint(data []byte) (e endpoint, ok bool) {
	if data = bytes.TrimSpace(bytes.TrimPrefix(data, []byte("\ufeff"))); len(data) > maxEndpointBytes {
		return endpoint{}, false
	}
	text := string(data)
	host, port := hostport.Split(text, "")
	if port != "" || host+":" == text || strings.HasSuffix(text, "]:") {
		if e.port, ok = hostport.ParsePort(port); !ok || e.port == 0 {
			return endpoint{}, false
		}
	}
	if ip, err := netip.ParseAddr(host); err == nil {
		// 0.0.0.0 is what a server listens on, and a zone such as %eth0 means something on one host only.
		e.ip = ip.Unmap()
		return e, !e.ip.IsUnspecified() && ip.Zone() == ""
	}
	// A file that says "enabled" or "1.2" is a setting. So a host name needs a dot or a port, and may not end in a number.
	name := strings.TrimSuffix(host, ".")
	lastLabel := name[strings.LastIndexByte(name, '.')+1:]
	if !isHostName(name) || strings.ContainsAny(text, "[]") || strings.Trim(lastLabel, "0123456789") == "" ||
		e.port == 0 && !strings.Contains(name, ".") {
		return endpoint{}, false
	}
	e.host = strings.ToLower(name) + "."
	return e, true
}
