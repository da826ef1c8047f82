package state

import (
	"bytes"
	"crypto/ed25519"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"chubby/internal/wire"
)

const (
	maxMemberKeys     = 4 // its own, and those of requests whose answers it may have missed
	maxPublicKeyBytes = 128
	maxNamesShown     = 16
)

// draftKeys gives a draft roster keys of its own to change.
func draftKeys(r *wire.Roster) *wire.Keys {
	if r.Keys == nil {
		r.Keys = &wire.Keys{}
	} else {
		r.Keys = proto.CloneOf(r.Keys)
	}
	return r.Keys
}

func (m *Machine) rotateKeys(step *wire.RotateKeys) *wire.Result {
	r := m.draftRoster()
	keys := draftKeys(r)
	var err *wire.Error
	switch {
	case step.GetStage() != keys.Stage:
		err = errRotationMoved
	case step.GetStep() == wire.RotateKeys_BEGIN:
		err = beginRotation(r, step)
	case step.Step == wire.RotateKeys_SWITCH && keys.Next != nil:
		err = m.switchKeys(r, step.Secret)
	case step.Step == wire.RotateKeys_FINISH && keys.Phase == wire.Keys_SWITCHED:
		keys.Phase = wire.Keys_IDLE
	case step.Step == wire.RotateKeys_ABANDON && keys.Next != nil:
		keys.Next, keys.Revision = nil, keys.Revision+1
	default:
		err = errRotationMoved
	}
	if err != nil {
		return &wire.Result{Error: err}
	}
	m.setRoster(r)
	return done
}

var errRotationMoved = wire.Errorf(wire.Code_CONFLICT, "the rotation has moved on meanwhile; see chubby keys status")

func beginRotation(r *wire.Roster, step *wire.RotateKeys) *wire.Error {
	keys := r.Keys
	switch next, current := len(step.GetNext()), len(step.GetCurrent()); {
	case min(next, current) == 0 || max(next, current) > maxCertificateBytes:
		return wire.Errorf(wire.Code_INVALID_ARGUMENT, "a rotation needs its authorities' certificates")
	case len(keys.Authorities) >= wire.MaxAuthorities && keys.Unused > 0:
		keys.Authorities, keys.Unused = keys.Authorities[1:], keys.Unused-1
	case len(keys.Authorities) >= wire.MaxAuthorities:
		return wire.Errorf(wire.Code_LIMIT_EXCEEDED,
			"members or credentials still depend on the keys of %d rotations ago, which is the limit; renew, revoke or remove those that chubby keys status lists", wire.MaxAuthorities-1)
	case len(keys.Authorities) == 0:
		keys.Authorities = []*wire.Authority{{Certificate: step.Current}}
	}
	keys.Phase, keys.Stage, keys.Revision = wire.Keys_PREPARING, keys.Stage+1, keys.Revision+1
	keys.Next = &wire.Authority{Generation: keys.Stage, Certificate: step.Next}
	return checkKeysAreKnown(r)
}

// checkKeysAreKnown refuses to go on without a member's public key. Once the authority is retired, nothing else
// tells that member from a forgery.
func checkKeysAreKnown(r *wire.Roster) *wire.Error {
	var names []string
	for _, member := range r.Members {
		if len(member.Keys) == 0 && len(names) < maxNamesShown {
			names = append(names, member.Name)
		}
	}
	if names == nil {
		return nil
	}
	return wire.Errorf(wire.Code_INVALID_ARGUMENT,
		"a rotation would shut out the members that have not run this Chubby since the cell's version rose: %s; upgrade and start them, or remove them", strings.Join(names, ", "))
}

// switchKeys also withdraws the invitations, which name the old authority and may lie on the same disks as its key.
func (m *Machine) switchKeys(r *wire.Roster, secret *wire.Secret) *wire.Error {
	if err := checkKeysAreKnown(r); err != nil {
		return err
	}
	keys := r.Keys
	switch {
	case secret == nil && r.Secret == nil:
	case len(secret.GetReplicaKey()) != ed25519.PublicKeySize || len(secret.AgentKey) != ed25519.PublicKeySize || len(secret.Endorsement) != ed25519.SignatureSize,
		bytes.Equal(secret.ReplicaKey, r.Secret.GetReplicaKey()), secret.Generation != keys.Next.Generation:
		return wire.Errorf(wire.Code_INVALID_ARGUMENT, "the cell has a secret, so a rotation needs a new one")
	case r.HasRetired(secret.ReplicaKey):
		return wire.Errorf(wire.Code_INVALID_ARGUMENT, "an earlier rotation has retired this secret, and a removed member may have it; give --secret-file a new file")
	case r.Secret != nil:
		r.RetiredSecrets = with(r.RetiredSecrets[max(0, len(r.RetiredSecrets)+1-wire.MaxRetiredSecrets):], r.Secret.ReplicaKey)
	}
	keys.Authorities, keys.Next = append(keys.Authorities, keys.Next), nil
	keys.Phase, keys.Stage, keys.Revision = wire.Keys_SWITCHED, keys.Stage+1, keys.Revision+1
	keys.SwitchedUnixMs, keys.Exposed = m.unixMs, nil
	r.Secret, r.Invitations, m.admissions = secret, nil, nil
	countUnusedAuthorities(r)
	return nil
}

// noteExposure is for members that are removed or forgotten. They may have the next keys too, so a rotation must begin again.
func noteExposure(r *wire.Roster, names ...string) {
	keys := draftKeys(r)
	for _, name := range names {
		if !slices.Contains(keys.Exposed, name) {
			keys.Exposed = append(keys.Exposed[max(0, len(keys.Exposed)+1-maxNamesShown):], name)
		}
	}
	if keys.Next != nil {
		keys.Next, keys.Revision = nil, keys.Revision+1
	} else if keys.Phase == wire.Keys_SWITCHED {
		keys.Phase = wire.Keys_IDLE
	}
}

// countUnusedAuthorities counts from the oldest. A member that is away may have stored a later one than it has
// reported, and would then trust nothing earlier.
//
// An unused authority admits nobody, and stays until a rotation needs its room. A member that was removed or
// forgotten while it was away knows the cell by no other, and could not be told to erase its keys or to join again.
func countUnusedAuthorities(r *wire.Roster) {
	for int(r.Keys.GetUnused())+1 < len(r.Keys.GetAuthorities()) {
		later := r.Keys.Authorities[r.Keys.Unused+1].Generation
		if slices.ContainsFunc(r.Members, func(m *wire.Member) bool { return m.Stage < later }) ||
			slices.ContainsFunc(r.Credentials, func(c *wire.Credential) bool { return c.Generation < later }) {
			return
		}
		keys := draftKeys(r)
		keys.Unused, keys.Revision = keys.Unused+1, keys.Revision+1
	}
}

// recordKeys takes a member's first key on trust, since version 1 recorded none. Any later one must be asked for
// with one that is on record.
func (m *Machine) recordKeys(said *wire.MemberKeys) *wire.Result {
	member, r := m.roster.Member(said.GetMember()), m.draftRoster()
	switch {
	case member == nil || len(member.Keys) > 0 && !member.HasKey(said.Key):
		return failure(wire.Code_PERMISSION_DENIED, "that is not the key of a member")
	case len(said.Key) == 0 || max(len(said.Key), len(said.NextKey)) > maxPublicKeyBytes || said.Stage > r.Keys.GetStage():
		return failure(wire.Code_INVALID_ARGUMENT, "the member's keys are malformed")
	}
	if current := r.Keys.Current().GetGeneration(); member.Stage < current && said.Stage >= current {
		draftKeys(r).Revision++ // its old key need be let in no more
	}
	r.Members = changed(r.Members, member, func(member *wire.Member) {
		if len(member.Keys) == 0 || said.Stage > member.Stage {
			member.Keys, member.Stage = [][]byte{said.Key}, max(member.Stage, said.Stage)
		}
		if len(said.NextKey) > 0 && !member.HasKey(said.NextKey) {
			member.Keys = append(member.Keys, said.NextKey)
		}
		if len(member.Keys) > maxMemberKeys {
			oldest := slices.IndexFunc(member.Keys, func(key []byte) bool { return !bytes.Equal(key, said.Key) })
			member.Keys = slices.Delete(member.Keys, oldest, oldest+1)
		}
	})
	countUnusedAuthorities(r)
	m.setRoster(r)
	return done
}

// enrolled returns the record of a new member, whose first keys the master makes after this entry.
func (m *Machine) enrolled(e *wire.Enrol) *wire.Member {
	member := proto.CloneOf(e.Member)
	member.Stage, member.BySecret = m.roster.Keys.GetStage(), len(e.SecretKey) > 0
	return member
}

// enrolAgain is for a joiner that has missed its answer, and may have made another key since.
func (m *Machine) enrolAgain(e *wire.Enrol) *wire.Result {
	if known := m.roster.Member(e.Member.Id); len(e.Member.Keys) > 0 && !known.HasKey(e.Member.Keys[0]) {
		r := m.draftRoster()
		r.Members = changed(r.Members, known, func(member *wire.Member) {
			member.Keys = append(member.Keys[max(0, len(member.Keys)+1-maxMemberKeys):], e.Member.Keys[0])
		})
		m.setRoster(r)
	}
	return done
}

// keysRoster is the answer to a KEYS query.
func (m *Machine) keysRoster() *wire.Roster {
	r := &wire.Roster{Keys: m.roster.Keys, Secret: m.roster.Secret}
	for _, member := range m.roster.Members {
		r.Members = append(r.Members, &wire.Member{Id: member.Id, Name: member.Name, Agent: member.Agent, Stage: member.Stage})
	}
	return r
}
