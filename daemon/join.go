package daemon

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"chubby/internal/pki"
	"chubby/internal/wire"
)

const (
	joinTimeout     = 10 * time.Second // unless the context has a deadline
	joinDialTimeout = 2 * time.Second
	joinPause       = 50 * time.Millisecond
)

// Join enrols a new member in the cell that made the token, and prepares dir for Run. An empty
// name means the host's. A failure leaves nothing behind, unless the cell may have admitted the
// member: the error is then OUTCOME_UNKNOWN or says so, and the same call completes the join.
func Join(ctx context.Context, dir, token, name string, settings Settings) (Info, error) {
	invitation, err := pki.ParseInvitation(token)
	if err != nil {
		return Info{}, invalid("%v", err)
	}
	f, err := newFolder(dir)
	if err != nil {
		return Info{}, err
	}
	defer f.close()
	n, err := newNewcomer(name, settings, invitation.Addresses)
	if err != nil {
		return Info{}, err
	}
	defer n.release()
	if err := checkReachable(ctx, n.address, invitation.Addresses); err != nil {
		return Info{}, err
	}
	id, err := (&joiner{invitation: invitation, key: pki.NewKey()}).join(ctx, f, n)
	if err != nil {
		return Info{}, err
	}
	if err := f.install(n.settings, id.save); err != nil {
		return Info{}, fmt.Errorf("the cell admitted this member, but saving it failed: %w; mend that and run the same command again", err)
	}
	return id.info(n.address), nil
}

// joiner is one attempt to enrol.
type joiner struct {
	invitation pki.Invitation
	key        pki.Key
	request    enrolRequest
	admitted   bool // possibly: a request has gone unanswered
}

func (j *joiner) join(ctx context.Context, f *folder, n *newcomer) (identity, error) {
	claim, err := os.ReadFile(f.path(claimFile))
	resumed := err == nil && len(claim) == claimBytes
	if !resumed {
		claim = make([]byte, claimBytes)
		_, _ = rand.Read(claim) // never fails
		if err := replaceFile(f.path(claimFile), claim); err != nil {
			return identity{}, explainAccess(err)
		}
	}
	// Each invitation gets an ID of its own: that of an abandoned join may be taken or revoked.
	bound := sha256.Sum256(append(claim, j.invitation.ID...))
	j.request = enrolRequest{
		Invitation: j.invitation.ID, Secret: j.invitation.Secret, Claim: bound[:],
		Name: n.name, Agent: j.invitation.Role == pki.RoleAgent, Address: n.address, PublicKey: j.key.Public(), Version: wire.NewestCellVersion,
	}
	reply, err := j.askCell(ctx)
	if err != nil {
		if !resumed && !j.admitted {
			_ = os.Remove(f.path(claimFile))
		}
		return identity{}, err
	}
	id := identity{gossipKey: reply.GossipKey, firstContacts: reply.Replicas, folderVersion: reply.Version}
	id.Credentials, err = pki.NewCredentials(reply.CA, reply.Certificate, j.key, j.invitation.Addresses)
	if err == nil && id.Identity.Role == pki.RoleReplica {
		id.authority, err = pki.ParseAuthority(reply.Authority)
	}
	return id, err
}

// askCell goes round the invitation's addresses until the master has admitted or refused the member.
func (j *joiner) askCell(ctx context.Context) (enrolReply, error) {
	if _, bounded := ctx.Deadline(); !bounded {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, joinTimeout)
		defer cancel()
	}
	var failure error
	for pause := joinPause; ; pause = min(2*pause, time.Second) {
		strangers := 0
		for _, address := range j.invitation.Addresses {
			reply, err := j.ask(ctx, address)
			if reply.Master != "" {
				reply, err = j.ask(ctx, reply.Master)
			}
			switch {
			case err == nil:
				return reply, nil
			case reply.Code != wire.Code_OK && reply.Code != wire.Code_UNAVAILABLE && reply.Code != wire.Code_OUTCOME_UNKNOWN:
				return reply, err
			case errors.Is(err, pki.ErrWrongCell) || errors.Is(err, pki.ErrVersion):
				strangers++
			}
			if ctx.Err() == nil || failure == nil {
				failure = fmt.Errorf("%s: %w", address, err)
			}
		}
		if strangers == len(j.invitation.Addresses) {
			return enrolReply{}, wire.Errorf(wire.Code_PERMISSION_DENIED, "%v; get a new invitation from the cell with `chubby invite`", failure)
		}
		if !sleep(ctx, pause) {
			return enrolReply{}, j.gaveUp(failure)
		}
	}
}

func (j *joiner) gaveUp(failure error) error {
	if j.admitted {
		return wire.Errorf(wire.Code_OUTCOME_UNKNOWN, "the join did not finish (%v); run the same command again", failure)
	}
	advice := "check that a majority of its replicas is running and reachable, and try again"
	if isLoopback(context.Background(), j.invitation.Addresses[0]) {
		advice += "; to be reached from other hosts, they must --listen on more than loopback"
	}
	return wire.Errorf(wire.Code_UNAVAILABLE, "cannot join the cell at %s (%v); %s", strings.Join(j.invitation.Addresses, ", "), failure, advice)
}

func (j *joiner) ask(ctx context.Context, address string) (reply enrolReply, err error) {
	dialing, cancel := context.WithTimeout(ctx, joinDialTimeout)
	defer cancel()
	conn, err := (&tls.Dialer{Config: j.invitation.DialConfig()}).DialContext(dialing, "tcp", address)
	if err != nil {
		return reply, pki.Explain(err)
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	_ = conn.SetDeadline(time.Now().Add(enrolTimeout + time.Second))
	if err := cmp.Or(json.NewEncoder(conn).Encode(j.request), json.NewDecoder(io.LimitReader(conn, maxEnrolBytes)).Decode(&reply)); err != nil {
		j.admitted = true
		return enrolReply{}, err
	}
	if reply.Code != wire.Code_OK {
		j.admitted = j.admitted || reply.Code == wire.Code_OUTCOME_UNKNOWN
		return reply, wire.Errorf(reply.Code, "%s", reply.Message)
	}
	return reply, nil
}
