package web

import (
	"crypto/subtle"
	"crypto/tls"
	"maps"
	"net/http"
	"net/netip"
	"os"
	"strings"

	"chubby/internal/hostport"
	"chubby/internal/wire"
)

const minTokenBytes = 16

// NothingRuns is the content policy of all that is not a page.
const NothingRuns = "default-src 'none'; frame-ancestors 'none'; sandbox"

// Guard decides who may ask.
type Guard struct {
	Token       string           // empty only on a local socket
	Certificate *tls.Certificate // for TLS; its names are then good in Host
	LocalSocket bool
	// Public is set by a server that has a page, and says which paths need no token. That page may then make requests.
	Public func(path string) bool
}

// ReadToken reads a file with a bearer token. White space around it, and an editor's byte order mark, are no part of it.
func ReadToken(file string) (string, error) {
	text, err := os.ReadFile(file)
	if err != nil {
		return "", err
	}
	token := strings.TrimSpace(strings.TrimPrefix(string(text), "\uFEFF"))
	if len(token) < minTokenBytes || len(token) > 4096 || strings.ContainsFunc(token, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return "", Invalid("%s must hold one token of %d to 4096 ASCII characters, without spaces; `openssl rand -hex 32` makes one", file, minTokenBytes)
	}
	return token, nil
}

// IsLoopback reports whether a host, without its port, can only mean this machine.
func IsLoopback(host string) bool {
	ip, err := netip.ParseAddr(host)
	return err == nil && ip.IsLoopback() || strings.EqualFold(host, "localhost")
}

var safetyHeaders = http.Header{
	"Content-Security-Policy":      {NothingRuns},
	"X-Content-Type-Options":       {"nosniff"},
	"Cross-Origin-Resource-Policy": {"same-origin"},
	"Cache-Control":                {"no-store"},
}

// admit answers a request that may not pass.
func (g *Guard) admit(w http.ResponseWriter, r *http.Request) bool {
	maps.Copy(w.Header(), safetyHeaders)
	public := g.Public != nil && g.Public(r.URL.Path)
	switch host := hostport.Host(r.Host); {
	case !g.isOwnName(host):
		refuse(w, http.StatusMisdirectedRequest, "this server does not answer to the name %q; use localhost, or with TLS a name in its certificate", host)
	case !public && !g.isOwnOrigin(r):
		refuse(w, http.StatusForbidden, "a request from another site's page is refused")
	case !public && !g.hasToken(r):
		w.Header().Set("WWW-Authenticate", "Bearer")
		refuse(w, http.StatusUnauthorized, "the token is missing or wrong; send it as Authorization: Bearer TOKEN")
	default:
		return true
	}
	return false
}

func refuse(w http.ResponseWriter, status int, format string, args ...any) {
	FailWith(w, status, wire.Errorf(wire.Code_PERMISSION_DENIED, format, args...))
}

// isOwnName stops a site that has pointed its own name at this machine, whose pages a browser would let read the
// answers. A socket's clients must make up some name, and no site has one without a dot.
func (g *Guard) isOwnName(host string) bool {
	return IsLoopback(host) || g.LocalSocket && !strings.ContainsAny(host, ".:") ||
		g.Certificate != nil && g.Certificate.Leaf.VerifyHostname(host) == nil
}

func (g *Guard) isOwnOrigin(r *http.Request) bool {
	origin, site, hasPage := r.Header.Get("Origin"), r.Header.Get("Sec-Fetch-Site"), g.Public != nil
	return (origin == "" || hasPage && origin == "http://"+r.Host) && (site == "" || site == "none" || hasPage && site == "same-origin")
}

func (g *Guard) hasToken(r *http.Request) bool {
	if g.Token == "" {
		return g.LocalSocket
	}
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	return strings.EqualFold(scheme, "Bearer") && subtle.ConstantTimeCompare([]byte(strings.TrimSpace(token)), []byte(g.Token)) == 1
}
