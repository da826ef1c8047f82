package enrol

import (
	"cmp"
	"context"
	"crypto/sha256"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"chubby/daemon/advertise"
	"chubby/daemon/datadir"
	"chubby/daemon/keys"
	"chubby/internal/pki"
	"chubby/internal/wait"
	"chubby/internal/wire"
)

const (
	joinTimeout     = 10 * time.Second // unless the context has a deadline
	joinDialTimeout = 2 * time.Second
	joinPause       = 50 * time.Millisecond
)

// joiner is one attempt to enrol.
type joiner struct {
	invitation    pki.Invitation
	request       request
	maybeAdmitted bool // a request has gone unanswered, or the master did not know its outcome
}

// Join has the cell admit a new member, and returns its identity for the caller to install in the folder.
// After OUTCOME_UNKNOWN the folder keeps the claim, and the same call completes the join.
func Join(ctx context.Context, folder *datadir.Folder, invitation pki.Invitation, name, address string) (datadir.Identity, error) {
	saved, resumed, err := folder.JoinClaim(claimBytes)
	if err != nil {
		return datadir.Identity{}, err
	}
	// The operator may give up on a join and try the same folder with a new invitation. The first join's ID may
	// be in the roster by then, or revoked. So each invitation gets a claim, and with it an ID, of its own.
	claim, key := sha256.Sum256(append(saved, invitation.ID...)), pki.NewKey()
	j := &joiner{invitation: invitation, request: request{
		Invitation: invitation.ID, Secret: invitation.Secret, Claim: claim[:],
		Name: name, Agent: invitation.Role == pki.RoleAgent, Address: address, PublicKey: key.Public(), Version: wire.NewestCellVersion,
	}}
	answer, err := j.askCell(ctx)
	if err != nil {
		if !resumed && !j.maybeAdmitted {
			folder.DropJoinClaim()
		}
		return datadir.Identity{}, err
	}
	return answer.identity(key, invitation.Addresses)
}

// identity puts an admission together with the key that it certifies.
func (r reply) identity(key pki.Key, addresses []string) (id datadir.Identity, err error) {
	id = datadir.Identity{GossipKey: r.GossipKey, FirstContacts: r.Replicas, FolderVersion: r.Version}
	id.Credentials, err = pki.NewCredentials(r.CA, r.Certificate, key, addresses)
	if err == nil && id.Self().Role == pki.RoleReplica {
		id.Authority, err = pki.ParseAuthority(r.Authority)
	}
	if err == nil && r.Keyring != nil {
		return id.WithKeyring(r.Keyring, key)
	}
	return id, err
}

// askCell goes round the invitation's addresses until the master has admitted or refused the member.
func (j *joiner) askCell(ctx context.Context) (reply, error) {
	if _, bounded := ctx.Deadline(); !bounded {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, joinTimeout)
		defer cancel()
	}
	var failure error
	for pause := joinPause; ; pause = min(2*pause, time.Second) {
		foreign := 0 // addresses at which another cell answers, or another version of the protocol
		for _, address := range j.invitation.Addresses {
			answer, err := j.ask(ctx, address)
			if answer.Master != "" {
				answer, err = j.ask(ctx, answer.Master)
			}
			switch {
			case err == nil:
				return answer, nil
			case answer.Code != wire.Code_OK && answer.Code != wire.Code_UNAVAILABLE && answer.Code != wire.Code_OUTCOME_UNKNOWN:
				return answer, err
			case errors.Is(err, pki.ErrWrongCell) || errors.Is(err, pki.ErrVersion):
				foreign++
			}
			if ctx.Err() == nil || failure == nil {
				failure = fmt.Errorf("%s: %w", address, err)
			}
		}
		if foreign == len(j.invitation.Addresses) {
			return reply{}, wire.Errorf(wire.Code_PERMISSION_DENIED, "%v; get a new invitation from the cell with `chubby invite`", failure)
		}
		if !wait.Sleep(ctx, pause) {
			return reply{}, j.gaveUp(failure)
		}
	}
}

func (j *joiner) gaveUp(failure error) error {
	if j.maybeAdmitted {
		return wire.Errorf(wire.Code_OUTCOME_UNKNOWN, "the join did not finish (%v); run the same command again", failure)
	}
	advice := "check that a majority of its replicas is running and reachable, and try again"
	if advertise.IsLoopback(context.Background(), j.invitation.Addresses[0]) {
		advice += "; to be reached from other hosts, they must --listen on more than loopback"
	}
	return wire.Errorf(wire.Code_UNAVAILABLE, "cannot join the cell at %s (%v); %s", strings.Join(j.invitation.Addresses, ", "), failure, advice)
}

func (j *joiner) ask(ctx context.Context, address string) (reply, error) {
	conn, err := dial(ctx, address, j.invitation.DialConfig())
	if err != nil {
		return reply{}, err
	}
	answer, err := exchange(ctx, conn, j.request)
	j.maybeAdmitted = j.maybeAdmitted || answer.Code == wire.Code_OUTCOME_UNKNOWN || err != nil && answer.Code == wire.Code_OK
	return answer, err
}

func dial(ctx context.Context, address string, config *tls.Config) (*tls.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, joinDialTimeout)
	defer cancel()
	conn, err := (&tls.Dialer{Config: config}).DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, pki.Explain(err)
	}
	return conn.(*tls.Conn), nil
}

// exchange sends a request, reads its reply and closes the connection. A refusal is returned as an error too.
func exchange(ctx context.Context, conn *tls.Conn, r request) (answer reply, err error) {
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	_ = conn.SetDeadline(time.Now().Add(requestTimeout + time.Second))
	if err := cmp.Or(json.NewEncoder(conn).Encode(r), json.NewDecoder(io.LimitReader(conn, maxMessageBytes+keys.MaxKeyringBytes)).Decode(&answer)); err != nil {
		return reply{}, err
	}
	if answer.Code != wire.Code_OK {
		return answer, wire.Errorf(answer.Code, "%s", answer.Message)
	}
	return answer, nil
}
