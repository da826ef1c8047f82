package state

import (
	"strings"

	"chubby/internal/wire"
)

// previewRequests is how many holders, and how many waiters, a listing of locks shows of each.
const previewRequests = 8

// maxScanWork bounds what one call of QueryPart looks at and leaves out, in the units of backlog.go.
const maxScanWork = 1 << 16

// Look answers a valid READ, STAT or LIST for whoever may read under the ACL that it returns.
func (m *Machine) Look(q *wire.Query) (*wire.Answer, *ACL) {
	p, a := m.find(q.Path), page{Answer: &wire.Answer{}}
	a.Error = queryNode(p, q, &a)
	return a.Answer, p.acl
}

// Query answers any query but BACKUP and VERIFY. For those that watch, follow or read a tree it only checks
// the permission and the limits.
func (m *Machine) Query(session uint64, q *wire.Query) *wire.Answer {
	for {
		answer, rest := m.QueryPart(session, q)
		if rest == nil {
			return answer
		}
		q = rest
	}
}

// QueryPart is Query in bounded time. A listing may have to pass over a million locks that the session
// may not read. If it has found nothing when its time is up, it returns the query that goes on from there,
// and the answer counts for nothing.
func (m *Machine) QueryPart(session uint64, q *wire.Query) (answer *wire.Answer, rest *wire.Query) {
	p := page{Answer: &wire.Answer{Id: q.GetId()}}
	switch s := m.sessions[session]; {
	case s == nil || s.expiring:
		p.Error = expired.Error
	case q == nil:
		p.Error = wire.Errorf(wire.Code_INVALID_ARGUMENT, "the query is empty")
	default:
		p.Error = m.query(s, q, &p)
	}
	if p.More && p.bytes == 0 {
		return nil, &wire.Query{Id: q.Id, Kind: q.Kind, Path: q.Path, Recursive: q.Recursive, After: p.lastPath, AfterNumber: p.lastNumber}
	}
	return p.Answer, nil
}

func (m *Machine) query(s *session, q *wire.Query, a *page) *wire.Error {
	if err := q.Validate(); err != nil {
		return err
	}
	if (q.Kind == wire.Query_RULES || q.Kind == wire.Query_USAGE) && !m.since(wire.CellVersion2) {
		return wire.TooOld(wire.CellVersion2, nil)
	}
	switch q.Kind {
	case wire.Query_CHECK:
		return m.checkGuard(s, q.Guard)
	case wire.Query_SESSIONS:
		m.listSessions(s, q.AfterNumber, a)
		return nil
	case wire.Query_HISTORY:
		m.listHistory(s, q, a)
		return nil
	case wire.Query_ROSTER:
		err := s.needAdministrator()
		if err == nil {
			a.Roster = m.publicRoster()
		}
		return err
	case wire.Query_KEYS:
		err := s.needAdministrator()
		if err == nil {
			a.Roster = m.keysRoster()
		}
		return err
	case wire.Query_CREDENTIALS:
		err := s.needAdministrator()
		if err == nil {
			m.listCredentials(q.After, a)
		}
		return err
	}
	a.Frozen = m.frozen && q.Kind == wire.Query_HOLDERS // also for one who may lock and not read
	p := m.find(q.Path)
	if q.Kind == wire.Query_RULES && q.Recursive { // which checks each rule by itself, as a team's may lie under a closed root
		m.listRules(s, q, a)
		return nil
	}
	if q.Kind == wire.Query_LOCKS && q.Path == "/" && m.since(wire.CellVersion2) { // likewise each lock
		m.listLocks(s, q, a)
		return nil
	}
	if q.Kind != wire.Query_ACL && q.Kind != wire.Query_RULES && q.Kind != wire.Query_USAGE || !a.showsLists(s, p.acl) {
		if err := s.need(mayRead, p); err != nil {
			return err
		}
	}
	switch q.Kind {
	case wire.Query_READ, wire.Query_STAT, wire.Query_LIST, wire.Query_ACL:
		return queryNode(p, q, a)
	case wire.Query_HOLDERS, wire.Query_WAITERS:
		m.listRequests(q, a)
	case wire.Query_LOCKS:
		m.listLocks(s, q, a)
	case wire.Query_RULES:
		a.Rules = []*wire.Rule{m.governing(q.Path)}
	case wire.Query_USAGE:
		m.listUsage(s, p, q, a)
	case wire.Query_TREE, wire.Query_FOLLOW_TREE:
		return m.View(q.Path).Check()
	case wire.Query_WATCH, wire.Query_FOLLOW:
	default:
		return wire.Errorf(wire.Code_INVALID_ARGUMENT, "the cell does not know this query; upgrade its members")
	}
	return nil
}

// page is an answer that fills up.
type page struct {
	*wire.Answer
	bytes      int
	work       int
	lastPath   string // of the last lock, rule or directory that was looked at
	lastNumber uint64 // likewise of the last session
}

// looked counts the work of looking at an item, and ends the page once there has been too much.
func (p *page) looked(work int) (goOn bool) {
	p.work += work
	p.More = p.More || p.work > maxScanWork
	return !p.More
}

// grants is session.has for an item, and counts the work: a long list costs more than all the rest of a look.
func (p *page) grants(s *session, right permission, acl *ACL) bool {
	p.work += len(right.listIn(acl.Acl)) / 4
	return s.has(right, acl.Acl)
}

// fits takes room for one more item, or notes that another page follows.
func (p *page) fits(itemBytes int) bool {
	const itemFramingBytes, answerFramingBytes = 4, 128
	p.bytes += itemBytes + itemFramingBytes
	p.More = p.bytes > wire.MaxPageBytes-answerFramingBytes
	return !p.More
}

func queryNode(p place, q *wire.Query, a *page) *wire.Error {
	switch n := p.node; {
	case n == nil:
		return p.notFound()
	case q.Kind == wire.Query_READ && n.dir != nil:
		return p.notAFile()
	case q.Kind == wire.Query_LIST && n.dir == nil:
		return wire.Errorf(wire.Code_INVALID_ARGUMENT, "%q is a file, not a directory; read it instead", p.path)
	case q.Kind == wire.Query_READ:
		a.Data = n.data
	case q.Kind == wire.Query_ACL:
		a.Acl = p.acl.Acl
	case q.Kind == wire.Query_LIST:
		n.dir.children.Ascend(successor(q.After), func(name string, child *node) bool {
			entry := &wire.Entry{Name: name, IsDir: child.dir != nil}
			if a.fits(entry.SizeVT()) {
				a.Entries = append(a.Entries, entry)
			}
			return !a.More
		})
	}
	a.Stat = p.node.stat()
	return nil
}

// successor returns the least string above s.
func successor(s string) string { return s + "\x00" }

func (m *Machine) listRequests(q *wire.Query, a *page) {
	if l, ok := m.locks.Get(q.Path); ok {
		l.visit(q.Kind == wire.Query_WAITERS, q.AfterNumber, func(r *wire.Request) bool {
			if a.fits(r.SizeVT()) {
				a.Requests = append(a.Requests, r)
			}
			return !a.More
		})
	}
}

// visit yields the lock's waiters, or else its holders, that come after a number.
func (l *lock) visit(waiters bool, after uint64, yield func(*wire.Request) bool) {
	from := after
	if waiters {
		firstWaiter, _, ok := l.queue.GetAt(l.holders)
		if !ok {
			return
		}
		from = max(from, firstWaiter)
	}
	l.queue.Ascend(from, func(number uint64, r *request) bool {
		return number == after || r.phase == delayed || (r.phase == waiting) == waiters && yield(r.describe())
	})
}

func (r *request) describe() *wire.Request {
	info := r.owner.info
	return &wire.Request{
		Number: r.number, Session: r.session, Principal: info.Principal, Host: info.Host, Pid: info.Pid,
		Note: r.note, SinceUnixMs: r.sinceUnixMs, Token: r.token, Shared: r.shared, Limit: r.limit,
		Broken: r.phase != waiting && !r.stands(),
	}
}

// listLocks leaves out the locks that the session may not read.
func (m *Machine) listLocks(s *session, q *wire.Query, a *page) {
	add := func(l *lock) bool {
		a.lastPath = l.path
		if !a.grants(s, mayRead, m.ACLAt(l.path)) {
			return a.looked(lockWork(l.path))
		}
		if summary := m.describeLock(l); a.fits(summary.SizeVT()) {
			a.Locks = append(a.Locks, summary)
		}
		return a.looked(l.delays)
	}
	if l, ok := m.locks.Get(q.Path); ok && q.Path > q.After && !add(l) {
		return
	}
	prefix := wire.Join(q.Path, "")
	m.locks.Ascend(successor(max(prefix, q.After)), func(path string, l *lock) bool {
		return strings.HasPrefix(path, prefix) && add(l)
	})
}

func (m *Machine) describeLock(l *lock) *wire.Lock {
	preview := func(waiters bool) (list []*wire.Request) {
		l.visit(waiters, 0, func(r *wire.Request) bool {
			list = append(list, r)
			return len(list) < previewRequests
		})
		return list
	}
	return &wire.Lock{
		Path: l.path, Holders: preview(false), Waiters: preview(true),
		HolderCount: uint32(l.holders - l.delays), WaiterCount: uint32(l.waiters()), Delayed: l.delays > 0 || m.frozen,
	}
}

func (m *Machine) listSessions(asker *session, after uint64, a *page) {
	m.sessionLog.Ascend(after, func(id uint64, record *sessionRecord) bool {
		if id != after && (asker.info.Admin || record.info.Principal == asker.info.Principal) {
			if s := m.sessions[id].describe(); a.fits(s.SizeVT()) {
				a.Sessions = append(a.Sessions, s)
			}
		}
		a.lastNumber = id
		return a.looked(1)
	})
}

func (s *session) describe() *wire.Session {
	return &wire.Session{
		Id: s.id, Principal: s.info.Principal, Host: s.info.Host, Pid: s.info.Pid, LeaseMs: s.info.LeaseMs,
		SinceUnixMs: s.sinceUnixMs, Holds: uint32(s.holds), Waits: uint32(s.waits), Files: uint32(s.files),
		Witnessed: s.info.Witnessed, Expiring: s.expiring,
	}
}
