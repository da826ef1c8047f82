package state

import (
	"cmp"
	"math"

	"github.com/tidwall/btree"

	"chubby/internal/history"
	"chubby/internal/wire"
)

// This file decides what goes into the history about files, locks and sessions, and who may read it. acts.go
// has the administrative acts. Nothing is recorded before version 2.

// past is the part of the image that is the history.
type past struct {
	log          history.Log
	endings      btree.Map[uint64, ending] // by session, from when its end is certain until it is gone
	lastBackupMs int64
}

// ending is why a session ends. Snapshots store these numbers.
type ending uint8

const (
	endedByOwner ending = iota
	endedByLease
	endedByDeath
	endedByOrder
	endedByRevocation
	endedAsReckless
)

var endingTexts = [...]string{
	endedByOwner:      "it was closed",
	endedByLease:      "its lease ran out",
	endedByDeath:      "its process died",
	endedByOrder:      "an administrator expired it",
	endedByRevocation: "its access was revoked",
	endedAsReckless:   "it left too many replies unacknowledged",
}

func endingOf(op *wire.EndSession) ending {
	if op.GetDied() {
		return endedByDeath
	}
	return endedByLease
}

// record adds what a session did, or what became of it.
func (m *Machine) record(class history.Class, s *session, r *history.Record) {
	if m.since(wire.CellVersion2) {
		r.UnixMs, r.Principal, r.Host, r.PID, r.Session = m.unixMs, s.info.Principal, s.info.Host, s.info.Pid, s.id
		m.past.log.Add(class, r)
	}
}

// recordAndTell is record for what also belongs in the master's log.
func (m *Machine) recordAndTell(class history.Class, s *session, r history.Record) {
	if m.record(class, s, &r); r.Number != 0 {
		m.effects.Notable = append(m.effects.Notable, Notable{class, r})
	}
}

// Notable is a record that the master also writes to its log.
type Notable struct {
	Class history.Class
	history.Record
}

// recordEdit is for a transaction that has succeeded. Step i made the changes from marks[i] up to marks[i+1].
func (m *Machine) recordEdit(s *session, steps []*wire.Step, stats []*wire.Stat, marks []int) {
	for i, step := range steps {
		changes := m.effects.Changes[marks[i]:marks[i+1]]
		switch step.Kind {
		case wire.Step_CHECK:
		case wire.Step_WRITE, wire.Step_CREATE, wire.Step_MKDIR, wire.Step_DELETE, wire.Step_CLOSE:
			if len(changes) > 0 {
				m.recordChange(s, step, stats[i], changes)
			}
		default:
			m.recordStepAct(s, step)
		}
	}
}

// recordChange makes one record of a step's changes. The last is to the step's own node.
func (m *Machine) recordChange(s *session, step *wire.Step, stat *wire.Stat, changes []Change) {
	last := &changes[len(changes)-1]
	class, r := history.Writes, history.Record{Action: "written", Path: last.Path, Generation: stat.GetGeneration()}
	switch {
	case last.Kind == wire.Event_CHANGED:
	case last.Kind == wire.Event_CREATED && changes[0].Kind == wire.Event_DELETED:
		r.Action = "replaced"
	case last.Kind == wire.Event_CREATED:
		r.Action = "created"
	case step.Kind == wire.Step_CLOSE:
		r.Action, r.Detail = "deleted", "ephemeral, and closed"
	case last.Below != nil || changes[0].Kind == wire.Event_RESYNC:
		class, r.Action, r.Detail = history.PathActs, "deleted", "with all below it"
	default:
		class, r.Action = history.Deletions, "deleted"
	}
	m.record(class, s, &r)
}

func (m *Machine) recordOrphan(orphan *wire.Orphan) {
	detail := "ephemeral, and its creation was abandoned"
	if _, ends := m.past.endings.Get(orphan.Session); ends {
		detail = "ephemeral, and its session ended"
	}
	m.record(history.Writes, m.sessions[orphan.Session], &history.Record{Action: "deleted", Path: orphan.Path, Detail: detail})
}

// recordGrant is for a request that has just become a hold, and had arrived at that time.
func (m *Machine) recordGrant(r *request, arrivedMs int64) {
	record := history.Record{Action: "locked", Path: r.path, Token: r.token}
	if r.shared {
		record.Detail = "shared"
	}
	m.record(history.Holds, r.owner, &record)
	m.effects.WaitsMs = append(m.effects.WaitsMs, m.msSince(arrivedMs))
}

func (m *Machine) msSince(unixMs int64) uint64 { return uint64(max(0, m.unixMs-unixMs)) }

// recordWithdrawal says how a hold ended. It passes over a request that is none.
func (m *Machine) recordWithdrawal(r *request) {
	if r.phase != held && r.phase != forced {
		return
	}
	class, record := history.Failures, history.Record{Action: "lost", Path: r.path, Token: r.token, LastedMs: m.msSince(r.sinceUnixMs)}
	switch why, ends := m.past.endings.Get(r.session); {
	case r.phase == forced:
		record.Detail = "it was released by force"
	case !ends:
		class, record.Action = history.Holds, "released"
	case why == endedByOwner:
		class, record.Action, record.Detail = history.Holds, "released", "with its session"
	default:
		record.Detail = "its session ended: " + endingTexts[why]
	}
	m.record(class, r.owner, &record)
}

// noteEnding keeps the first reason. A session that an administrator has expired goes on to be closed by its
// client or to run out of lease, but neither is why it ended.
func (m *Machine) noteEnding(s *session, why ending) {
	if _, known := m.past.endings.Get(s.id); !known && m.since(wire.CellVersion2) {
		m.past.endings.Set(s.id, why)
	}
}

// noteExpiry is for a session that is about to become expiring.
func (m *Machine) noteExpiry(s *session) {
	if m.revoked[s.info.Via] {
		m.noteEnding(s, endedByRevocation)
	}
	m.noteEnding(s, endedByOrder)
}

// recordEnd comes before the session is taken apart.
func (m *Machine) recordEnd(s *session, why ending) {
	if s.ending {
		return
	}
	if s.expiring { // perhaps since before version 2
		m.noteExpiry(s)
	}
	m.noteEnding(s, why)
	r := history.Record{Action: "session-closed", LastedMs: m.msSince(s.sinceUnixMs)}
	if why, _ = m.past.endings.Get(s.id); why == endedByOwner {
		m.record(history.Closes, s, &r)
		return
	}
	r.Action, r.Detail = "session-ended", endingTexts[why]
	m.recordAndTell(history.Failures, s, r)
}

// listHistory gives a page, which is empty if the time for one has gone on records that do not match.
//
// A search passes only the shares of the path and principal that were asked for. If Next named the last record that it
// had looked at, anybody could find out who has been at work under which name. So it does only when the time is up.
func (m *Machine) listHistory(s *session, q *wire.Query, a *page) {
	const recordWork, pageFieldsBytes = 16, 64
	search, limit := m.past.log.Search(q.Path, q.History, q.AfterNumber), cmp.Or(q.History.GetLimit(), math.MaxUint32)
	p := &wire.HistoryPage{Next: q.AfterNumber, Newest: m.past.log.Newest(), WholeAfterUnixMs: search.Dropped.UnixMs, WholeAfter: search.Dropped.Number}
	a.History = p
	a.fits(pageFieldsBytes)
	for r, matches := search.Next(); r != nil; r, matches = search.Next() {
		if matches && m.maySee(s, r, q.Path, a) {
			if a.More = uint32(len(p.Records)) == limit; a.More || !a.fits(r.SizeVT()) {
				return
			}
			p.Records, p.Next = append(p.Records, r), r.Number
		}
		if !a.looked(recordWork + len(r.Path)/4) {
			p.Next = r.Number
			return
		}
	}
}

// maySee goes by the access rules as they are now. A record about a tree above the path that was asked for, such
// as its deletion, is also for those who may read only that path.
func (m *Machine) maySee(s *session, r *wire.HistoryRecord, asked string, a *page) bool {
	switch {
	case s.info.Admin:
		return true
	case r.Path == "":
		return r.Principal == s.info.Principal && (r.Action == "session-closed" || r.Action == "session-ended")
	}
	return a.grants(s, mayRead, m.ACLAt(r.Path)) || r.Action == "deleted" && wire.Within(asked, r.Path) && a.grants(s, mayRead, m.ACLAt(asked))
}

// LastBackupUnixMs returns when a backup was last saved, or 0 if the cell knows of none.
func (m *Machine) LastBackupUnixMs() int64 { return m.past.lastBackupMs }

// LastRecordUnixMs returns the time of the latest record, or 0.
func (m *Machine) LastRecordUnixMs() int64 {
	r, _ := m.past.log.Search("/", &wire.HistoryFilter{Backwards: true}, 0).Next()
	return r.GetUnixMs()
}

// HistoryBytes returns about the memory that the history takes.
func (m *Machine) HistoryBytes() int { return m.past.log.Bytes() }

// Outcome returns how a command of the last entry has gone so far. A lock request that waits counts as OK.
func (m *Machine) Outcome(c *wire.Command) wire.Code {
	if s := m.sessions[c.Session]; s != nil {
		return s.calls[c.Seq].GetError().GetCode()
	} else if c.GetCloseSession() == nil {
		return wire.Code_SESSION_EXPIRED
	}
	return wire.Code_OK
}

func (p *past) capture() past {
	return past{log: p.log.Capture(), endings: *p.endings.Copy(), lastBackupMs: p.lastBackupMs}
}

func (e *encoder) past(p *past) {
	e.number(uint64(p.lastBackupMs))
	e.count(p.endings.Len())
	for session, why := range p.endings.Scan {
		e.number(session)
		e.number(uint64(why))
	}
	p.log.Save(e.number, e.bytes)
}

func (l *loader) past() {
	p := &l.m.past
	p.lastBackupMs = int64(l.number())
	for range l.each {
		p.endings.Set(l.issued(), ending(l.upTo(uint64(endedAsReckless))))
	}
	log, sound := history.Load(l.upTo, l.bytes)
	p.log = log
	l.require(sound, "the history is out of order")
}
