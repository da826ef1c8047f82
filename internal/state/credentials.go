package state

import (
	"cmp"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"chubby/internal/wire"
)

func (m *Machine) addCredential(by *session, c *wire.Credential) *wire.Result {
	if err := m.checkIdentity(c.GetId(), c.GetName()); err != nil {
		return &wire.Result{Error: err}
	}
	record := &wire.Credential{Id: c.Id, Name: c.Name, Admin: c.Admin, PublicKey: c.PublicKey, Certificate: c.Certificate, IssuedUnixMs: m.unixMs}
	if m.since(wire.CellVersion2) {
		record.Addresses, record.Issuers, record.Generation = c.Addresses, m.issuersOf(by), c.Generation
		if c.TtlMs > 0 {
			record.ExpiresUnixMs = m.unixMs + int64(min(c.TtlMs, maxTTLMs))
		}
	}
	switch {
	case len(record.Addresses) > wire.MaxCredentialAddresses || slices.ContainsFunc(record.Addresses, func(a string) bool { return len(a) > maxAddressBytes }):
		return failure(wire.Code_LIMIT_EXCEEDED, "credentials can name %d addresses, of up to %d bytes each", wire.MaxCredentialAddresses, maxAddressBytes)
	case len(c.PublicKey) > maxCertificateBytes || len(c.Certificate) > maxCertificateBytes:
		return failure(wire.Code_LIMIT_EXCEEDED, "the key or certificate for %q is past the limit of %d bytes; use a smaller key", c.Name, maxCertificateBytes)
	case len(m.roster.Credentials) >= wire.MaxCredentials:
		return failure(wire.Code_LIMIT_EXCEEDED, "the cell has its limit of %d credentials; revoke some first", wire.MaxCredentials)
	case len(record.Issuers) > wire.MaxIssuers:
		return failure(wire.Code_LIMIT_EXCEEDED, "these credentials come at the end of %d issuers, which is the limit; issue the new ones as root on a replica", wire.MaxIssuers)
	case record.Generation != m.roster.Keys.Current().GetGeneration():
		return failure(wire.Code_UNAVAILABLE, "the cell's keys have just been rotated; try again")
	}
	r := m.draftRoster()
	r.Credentials = with(r.Credentials, record)
	m.setRoster(r)
	return &wire.Result{Certificate: c.Certificate}
}

// issuersOf returns a session's principal, followed by the issuers of its credentials. Each record has the whole
// line, so that a thief cannot hide what it has issued by revoking the credentials in between.
func (m *Machine) issuersOf(s *session) []string {
	if !m.since(wire.CellVersion2) || s == theMaster {
		return nil
	}
	own := first(m.roster.Credentials, func(c *wire.Credential) bool { return c.Id == s.info.Via })
	return with([]string{s.info.Principal}, without(own.GetIssuers(), func(name string) bool { return name == s.info.Principal })...)
}

func (m *Machine) revokeCredentials(by *session, seq uint64, which *wire.Revoke) *wire.Result {
	var ids []string
	r := m.draftRoster()
	r.Credentials = without(r.Credentials, func(c *wire.Credential) bool {
		matches := c.Name == which.GetName() || c.Id == which.GetId() || slices.Contains(c.Issuers, which.GetIssuedBy()) ||
			which.GetExpired() && c.ExpiresUnixMs != 0 && m.unixMs >= c.ExpiresUnixMs
		if matches {
			ids = append(ids, c.Id)
		}
		return matches
	})
	isWithdrawn := func(i *wire.Invitation) bool { return slices.Contains(i.Issuers, which.GetIssuedBy()) }
	r.Invitations = without(r.Invitations, isWithdrawn)
	switch {
	case len(ids) > 0 || len(r.Invitations) < len(m.roster.Invitations):
	case which.GetId() == "" && which.GetIssuedBy() == "" && !which.GetExpired():
		return failure(wire.Code_NOT_FOUND, "there are no credentials named %.300q; see chubby credentials list", which.GetName())
	default:
		return failure(wire.Code_NOT_FOUND, "no credentials match %.300q; see chubby credentials list", describeRevocation(which))
	}
	m.admissions = without(m.admissions, func(a admission) bool { return isWithdrawn(a.invitation) })
	return m.revoke(by, seq, r, ids...)
}

func describeRevocation(which *wire.Revoke) string {
	parts := []string{
		which.GetName(), wordsIf(which.GetId() != "", "ID "+which.GetId()),
		wordsIf(which.GetIssuedBy() != "", "issued by "+which.GetIssuedBy()), wordsIf(which.GetExpired(), "expired"),
	}
	return strings.Join(without(parts, func(part string) bool { return part == "" }), ", or ")
}

// rebind has a session depend on other credentials of its principal.
func (m *Machine) rebind(r *wire.Rebind) {
	s, renewed := m.sessions[r.GetSession()], first(m.roster.Credentials, func(c *wire.Credential) bool { return c.Id == r.GetVia() })
	switch {
	case s == nil || s.expiring || s.ending:
	case renewed == nil: // they have been revoked since the master saw them, and the session must not get away
		m.startExpiry(s)
	case renewed.Name == s.info.Principal && renewed.Admin == s.info.Admin && len(renewed.Id) == len(s.info.Via): // so its size is the same
		m.ownSession(s)
		s.info = proto.CloneOf(s.info)
		s.info.Via = renewed.Id
	}
}

func publicCredential(c *wire.Credential) *wire.Credential {
	return &wire.Credential{Id: c.Id, Name: c.Name, Admin: c.Admin, IssuedUnixMs: c.IssuedUnixMs}
}

func (m *Machine) listCredentials(after string, a *page) {
	rest := without(m.roster.Credentials, func(c *wire.Credential) bool { return c.Id <= after })
	slices.SortFunc(rest, func(x, y *wire.Credential) int { return cmp.Compare(x.Id, y.Id) })
	a.Roster = &wire.Roster{}
	for _, c := range rest {
		public := publicCredential(c)
		public.Addresses, public.ExpiresUnixMs, public.Issuers, public.Generation = c.Addresses, c.ExpiresUnixMs, c.Issuers, c.Generation
		if !a.fits(public.SizeVT()) {
			return
		}
		a.Roster.Credentials = append(a.Roster.Credentials, public)
	}
}
