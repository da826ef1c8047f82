package enrol

import (
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"slices"

	"chubby/daemon/datadir"
	"chubby/internal/pki"
	"chubby/internal/wire"
)

// Applicant is a host that joins by the secret.
type Applicant struct {
	Secret        *pki.Secret
	Name, Address string
	Agent         bool
}

// JoinBySecret asks the members at the addresses once each, and returns the new member's identity for the caller
// to install in the folder. It may be called again after any error.
func JoinBySecret(ctx context.Context, folder *datadir.Folder, a Applicant, members []string) (datadir.Identity, error) {
	claim, _, err := folder.JoinClaim(claimBytes)
	if err != nil {
		return datadir.Identity{}, err
	}
	key := pki.NewKey()
	r := request{Claim: claim, Name: a.Name, Agent: a.Agent, Address: a.Address, PublicKey: key.Public(), Version: wire.NewestCellVersion}
	var refusal, failure error
	for _, address := range members {
		answer, err := a.ask(ctx, address, r)
		if answer.Master != "" {
			answer, err = a.ask(ctx, answer.Master, r)
		}
		switch {
		case err == nil:
			return answer.identity(key, members)
		case answer.Code == wire.Code_PERMISSION_DENIED:
			folder.DropJoinClaim() // an earlier attempt may have been admitted, and its ID revoked or used since
			refusal = err
		case answer.Code != wire.Code_OK:
			refusal = err
		default:
			failure = fmt.Errorf("%s: %w", address, err)
		}
	}
	return datadir.Identity{}, cmp.Or(refusal, failure)
}

func (a Applicant) ask(ctx context.Context, address string, r request) (reply, error) {
	conn, err := dial(ctx, address, pki.StrangerConfig())
	if err != nil {
		return reply{}, err
	}
	state := conn.ConnectionState()
	if r.Proof, err = a.Secret.Prove(state, a.Agent); err != nil {
		conn.Close()
		return reply{}, err
	}
	answer, err := exchange(ctx, conn, r)
	if err != nil {
		return answer, err
	}
	return answer, a.Secret.CheckCell(state, answer.Endorsement)
}

func (s *Server) enrolBySecret(ctx context.Context, r request, candidate *wire.Member, conn tls.ConnectionState) (reply, error) {
	secret := s.roster().GetSecret()
	switch {
	case secret == nil && s.config.Cell.Version() < wire.CellVersion2:
		return reply{}, wire.TooOld(wire.CellVersion2, nil)
	case secret == nil:
		return reply{}, wire.Errorf(wire.Code_UNAVAILABLE, "the cell has no secret yet; it takes one when its master runs with --secret-file")
	case !pki.IsProof(r.Proof, secret.KeyFor(r.Agent), conn):
		return reply{}, wire.Errorf(wire.Code_PERMISSION_DENIED, "the cell has another secret; give this host the current one")
	}
	if old := s.roster().MemberNamed(r.Name); old != nil && old.Id != candidate.Id && old.Agent == r.Agent {
		if err := s.remove(ctx, old, r); err != nil {
			return reply{}, err
		}
	}
	answer, err := s.commit(ctx, r, &wire.Enrol{SecretKey: secret.KeyFor(r.Agent), Member: candidate})
	answer.Endorsement = secret.Endorsement
	return answer, err
}

// remove makes way for a host that has come back with an empty folder. Its old self has forgotten its votes and
// entries, so the host must not go on under the old ID.
func (s *Server) remove(ctx context.Context, old *wire.Member, r request) error {
	if err := s.config.Retire(ctx, old, r.Address); err != nil {
		return err
	}
	_, err := s.config.Cell.Propose(ctx, &wire.Command{Op: &wire.Command_RemoveMember{RemoveMember: &wire.Revoke{Name: old.Id}}}, r.checkVersion)
	if err == nil {
		s.config.Logger.Warn("a host has come back with an empty folder, and replaces its old self", "name", old.Name, "old", old.Id, "address", r.Address)
	}
	return err
}

// Fate is why a cell turns a former member away.
type Fate string

// The fates. The zero value is that no replica knows of either.
const (
	Removed   Fate = "removed"   // by an administrator, or to make way for its successor
	Forgotten Fate = "forgotten" // for being absent, so it may join again
)

func fateIn(roster *wire.Roster, id string) Fate {
	switch {
	case slices.Contains(roster.GetForgotten(), id):
		return Forgotten
	case slices.Contains(roster.GetRevoked(), id):
		return Removed
	}
	return ""
}

// AskFate asks the replicas at the addresses what has become of a member.
func AskFate(ctx context.Context, id datadir.Identity, addresses []string) Fate {
	config := id.Credentials.DialConfig(pki.ServiceEnrol, "")
	config.GetClientCertificate = nil // the member's own would be refused
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	fates := make(chan Fate, len(addresses))
	for _, address := range addresses {
		go func() {
			var answer reply
			if conn, err := dial(ctx, address, config); err == nil {
				answer, _ = exchange(ctx, conn, request{Former: id.Self().ID}) // a failure leaves it without a fate
			}
			fates <- answer.Fate
		}()
	}
	for range addresses {
		if fate := <-fates; fate != "" {
			return fate
		}
	}
	return ""
}
