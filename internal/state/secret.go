package state

import (
	"bytes"
	"slices"

	"google.golang.org/protobuf/proto"

	"chubby/internal/history"
	"chubby/internal/wire"
)

// maxForgotten is how many forgotten agents the roster tells from those that an administrator removed.
const maxForgotten = 4 * wire.MaxMembers

// FoundAbove is Found for a cell whose numbers all lie above counterFloor.
func FoundAbove(first *wire.Member, counterFloor uint64) *Machine {
	m := Found(first)
	m.counter = max(m.counter, counterFloor)
	return m
}

func (m *Machine) adoptSecret(secret *wire.Secret) {
	if m.roster.Secret == nil && !m.roster.HasRetired(secret.GetReplicaKey()) && secret.GetGeneration() == m.roster.Keys.Current().GetGeneration() {
		r := m.draftRoster()
		r.Secret = secret
		m.setRoster(r)
	}
}

// enrolBySecret admits a member whose proof the master has checked, unless the secret has changed since.
func (m *Machine) enrolBySecret(e *wire.Enrol) *wire.Result {
	if !bytes.Equal(e.SecretKey, m.roster.Secret.KeyFor(e.Member.Agent)) {
		return failure(wire.Code_PERMISSION_DENIED, "this is not the cell's secret for that role")
	}
	if known := m.roster.Member(e.Member.Id); known.GetBySecret() && known.Name == e.Member.Name && known.Agent == e.Member.Agent {
		return m.enrolAgain(e)
	}
	if err := m.checkNewMember(e.Member); err != nil {
		return &wire.Result{Error: err}
	}
	r := m.draftRoster()
	r.Members = with(r.Members, m.enrolled(e))
	m.setRoster(r)
	return done
}

// recordAbsences keeps an agent that has a session, whatever the master has seen of it: gossip may be all that is cut.
func (m *Machine) recordAbsences(a *wire.Absences) {
	gone, back, forget := setOf(a.GetGone()), setOf(a.GetBack()), setOf(a.GetForget())
	for _, s := range m.sessionLog.Scan {
		if forget[s.info.Via] {
			forget[s.info.Via], back[s.info.Via] = false, true
		}
	}
	r := m.draftRoster()
	r.Members = nil
	var forgotten, names []string
	for _, member := range m.roster.Members {
		switch {
		case !member.Agent || !member.BySecret:
		case forget[member.Id]:
			forgotten, names = append(forgotten, member.Id), append(names, member.Name)
			m.record(history.CellActs, theMaster, &history.Record{Action: "member-forgotten", Detail: member.Name})
			continue
		case gone[member.Id]:
			member = proto.CloneOf(member)
			member.AbsentSinceUnixMs = m.unixMs
		case back[member.Id]:
			member = proto.CloneOf(member)
			member.AbsentSinceUnixMs = 0
		}
		r.Members = append(r.Members, member)
	}
	r.Revoked, r.Forgotten = with(r.Revoked, forgotten...), with(r.Forgotten, forgotten...)
	r.Forgotten = slices.Clip(r.Forgotten[max(0, len(r.Forgotten)-maxForgotten):])
	if names != nil {
		noteExposure(r, names...)
	}
	countUnusedAuthorities(r)
	m.setRoster(r)
}

func setOf(ids []string) map[string]bool {
	set := map[string]bool{}
	for _, id := range ids {
		set[id] = true
	}
	return set
}
