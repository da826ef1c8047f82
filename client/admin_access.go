package client

import (
	"context"
	"crypto/sha256"
	"crypto/x509"
	"encoding/hex"
	"errors"
	"slices"
	"strings"
	"time"

	"chubby/internal/pki"
	"chubby/internal/wire"
)

// Invitation describes an invitation that can still be used.
type Invitation struct {
	ID      string
	Agent   bool
	Expires time.Time
	Uses    int // that are left; 0 for any number
}

// Credential describes a credentials file that was issued.
type Credential struct {
	ID, Name  string
	Admin     bool
	Issued    time.Time
	Addresses []string  // that the file names; empty in a cell of version 1
	Expires   time.Time // zero for never
	// Issuers is the principal that issued it, then whoever issued that one's credentials, and so on. It is empty
	// for one from a cell of version 1.
	Issuers []string

	generation uint64
}

// Invite returns a token with which one replica, or any number of agents, can join.
// The cell keeps only a hash of its secret.
func (a Admin) Invite(ctx context.Context, agent bool, ttl time.Duration) (token string, err error) {
	return a.InviteSome(ctx, agent, ttl, 0)
}

// InviteSome is Invite for a number of hosts, which needs cell version 2. With 0 it is Invite.
func (a Admin) InviteSome(ctx context.Context, agent bool, ttl time.Duration, uses int) (token string, err error) {
	if uses < 0 || uses > wire.MaxMembers {
		return "", wire.Errorf(wire.Code_INVALID_ARGUMENT, "an invitation can have 1 to %d uses", wire.MaxMembers)
	}
	if ttl < time.Millisecond {
		return "", wire.Errorf(wire.Code_INVALID_ARGUMENT, "an invitation needs a positive time to live, such as 1h")
	}
	addresses, fingerprint, err := a.directions(ctx)
	if err != nil {
		return "", err
	}
	role := pki.RoleReplica
	if agent {
		role = pki.RoleAgent
	}
	invitation := pki.NewInvitation(fingerprint, addresses, role, time.Now().Add(ttl))
	hash := sha256.Sum256(invitation.Secret)
	record := &wire.Invitation{Id: invitation.ID, SecretHash: hash[:], Agent: agent, TtlMs: uint64(ttl.Milliseconds()), Uses: uint32(uses)}
	if _, err := a.session.command(ctx, &wire.Command{Op: &wire.Command_AddInvitation{AddInvitation: record}}); err != nil {
		return "", err
	}
	return invitation.Token(), nil
}

// directions returns what a newcomer needs to find the cell and to know it.
func (a Admin) directions(ctx context.Context) (addresses []string, ca pki.Fingerprint, err error) {
	status, err := askStatus(ctx, &a.session.opts, a.session.endpoints)
	if err != nil {
		return nil, ca, err
	}
	for _, m := range status.Members {
		if m.Role != "agent" && m.Address != "" {
			addresses = append(addresses, m.Address)
		}
	}
	fingerprint, err := hex.DecodeString(status.CaFingerprint)
	if err != nil || len(fingerprint) != len(ca) {
		return nil, ca, wire.Errorf(wire.Code_INTERNAL, "the cell's fingerprint %q is malformed", status.CaFingerprint)
	}
	return addresses, pki.Fingerprint(fingerprint), nil
}

// Invitations lists the invitations that can still be used.
func (a Admin) Invitations(ctx context.Context) ([]Invitation, error) {
	answer, err := a.session.query(ctx, &wire.Query{Kind: wire.Query_ROSTER})
	var invitations []Invitation
	for _, i := range answer.GetRoster().GetInvitations() {
		uses := int(i.Uses)
		if !i.Agent {
			uses = max(uses, 1)
		}
		invitations = append(invitations, Invitation{i.Id, i.Agent, time.UnixMilli(i.ExpiresUnixMs), uses})
	}
	return invitations, err
}

// RevokeInvitation makes an invitation useless.
func (a Admin) RevokeInvitation(ctx context.Context, id string) error {
	_, err := a.session.command(ctx, &wire.Command{Op: &wire.Command_RevokeInvitation{RevokeInvitation: &wire.Revoke{Name: id}}})
	return err
}

// IssueCredentials returns a credentials file for a principal. Its key never leaves this process.
// The file names the given addresses, each HOST or HOST:PORT, or else those of the present replicas.
func (a Admin) IssueCredentials(ctx context.Context, name string, admin bool, addresses ...string) (file []byte, err error) {
	return a.IssueCredentialsFor(ctx, name, admin, 0, addresses...)
}

// IssueCredentialsFor is IssueCredentials for ones that the cell revokes after a time, which needs cell version 2.
// With 0 they do not expire.
func (a Admin) IssueCredentialsFor(ctx context.Context, name string, admin bool, ttl time.Duration, addresses ...string) (file []byte, err error) {
	if ttl != 0 && ttl < time.Millisecond {
		return nil, wire.Errorf(wire.Code_INVALID_ARGUMENT, "credentials need a positive time to live, such as 90d")
	}
	if err := pki.ValidName(name); err != nil {
		return nil, wire.Errorf(wire.Code_INVALID_ARGUMENT, "%v", err)
	}
	key := pki.NewKey()
	record := &wire.Credential{Name: name, Admin: admin, PublicKey: key.Public(), TtlMs: uint64(ttl.Milliseconds())}
	if record.Addresses, err = parseAddresses(strings.Join(addresses, ",")); err != nil {
		return nil, err
	}
	if addresses = record.Addresses; len(addresses) == 0 {
		if addresses, _, err = a.directions(ctx); err != nil {
			return nil, err
		}
	}
	result, err := a.session.command(ctx, &wire.Command{Op: &wire.Command_AddCredential{AddCredential: record}})
	if err != nil {
		return nil, err
	}
	chain, err := x509.ParseCertificates(result.Certificate)
	if err != nil || len(chain) != 2 {
		return nil, wire.Errorf(wire.Code_INTERNAL, "the cell's certificate is malformed")
	}
	credentials, err := pki.NewCredentials(chain[1].Raw, chain[0].Raw, key, addresses)
	if err != nil {
		return nil, wire.ToError(err)
	}
	return credentials.Marshal(), nil
}

// Credentials lists the credentials that are in force.
func (a Admin) Credentials(ctx context.Context) ([]Credential, error) {
	pages, err := a.session.pages(ctx, func(last *wire.Answer) *wire.Query {
		return &wire.Query{Kind: wire.Query_CREDENTIALS, After: lastOf(last.GetRoster().GetCredentials()).GetId()}
	})
	if errors.Is(err, ErrInvalidArgument) { // the cell is still of version 1
		pages, err = a.session.pages(ctx, func(*wire.Answer) *wire.Query { return &wire.Query{Kind: wire.Query_ROSTER} })
	}
	var credentials []Credential
	for _, page := range pages {
		for _, c := range page.Roster.GetCredentials() {
			credentials = append(credentials, Credential{c.Id, c.Name, c.Admin, time.UnixMilli(c.IssuedUnixMs), c.Addresses, timeOrZero(c.ExpiresUnixMs), c.Issuers, c.Generation})
		}
	}
	slices.SortStableFunc(credentials, func(x, y Credential) int { return x.Issued.Compare(y.Issued) })
	return credentials, err
}

// RevokeCredentials shuts out all credentials of that name and expires their sessions.
func (a Admin) RevokeCredentials(ctx context.Context, name string) error {
	return a.Revoke(ctx, Revocation{Name: name})
}

// Revocation chooses the credentials that match any of its fields. All but Name need cell version 2.
type Revocation struct {
	Name, ID string
	IssuedBy string // one of their Issuers. The invitations that go back to this principal are withdrawn too.
}

// Revoke shuts out some credentials, all at once, and expires their sessions.
func (a Admin) Revoke(ctx context.Context, r Revocation) error {
	which := &wire.Revoke{Name: r.Name, Id: r.ID, IssuedBy: r.IssuedBy}
	_, err := a.session.command(ctx, &wire.Command{Op: &wire.Command_RevokeCredential{RevokeCredential: which}})
	return err
}

func timeOrZero(unixMs int64) time.Time {
	if unixMs == 0 {
		return time.Time{}
	}
	return time.UnixMilli(unixMs)
}
