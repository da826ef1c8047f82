package master

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"chubby/internal/state"
	"chubby/internal/wire"
)

// RequestKind is what the metrics count a request as.
type RequestKind uint8

// The kinds of request.
const (
	kindConnect RequestKind = iota
	kindClose
	kindEdit
	kindAcquire
	kindRelease
	kindNote
	kindAbandon
	kindAdmin
	kindRead
	kindList
	kindCheck
	kindWatch
	kindQuery
	requestKinds
)

func (k RequestKind) String() string {
	return [...]string{"connect", "close", "edit", "acquire", "release", "note", "abandon", "admin", "read", "list", "check", "watch", "query"}[k]
}

// Requests counts those that this member has served as master, by RequestKind and wire.Code.
type Requests [requestKinds][wire.Code_INTERNAL + 1]uint64

const (
	// trafficWindow is how long the master counts for `chubby top`.
	trafficWindow = time.Second
	// maxCallers are told apart in one window, and maxCallersShown of those are in the answer.
	maxCallers      = 8192
	maxCallersShown = 100
)

// meter counts requests: always by kind and result, and by caller only while somebody is asking.
type meter struct {
	requests Requests
	sample   *sample // nil while nobody is asking
}

// sample is the traffic of one window.
type sample struct {
	callers map[[2]string]*wire.Caller // by principal and host
	total   wire.Caller
	result  *wire.Traffic
	askers  []func()
}

// request is one that has been served.
type request struct {
	kind              RequestKind
	path              string
	code              wire.Code
	bytesIn, bytesOut int
}

func describeCommand(c *wire.Command) (kind RequestKind, path string) {
	switch op := c.Op.(type) {
	case *wire.Command_Edit:
		if steps := op.Edit.GetSteps(); len(steps) > 0 {
			path = steps[0].GetPath()
		}
		return kindEdit, path
	case *wire.Command_Acquire:
		return kindAcquire, op.Acquire.GetPath()
	case *wire.Command_Release:
		return kindRelease, ""
	case *wire.Command_SetNote:
		return kindNote, ""
	case *wire.Command_Abandon:
		return kindAbandon, ""
	case *wire.Command_CloseSession:
		return kindClose, ""
	}
	return kindAdmin, ""
}

func kindOfQuery(q *wire.Query) RequestKind {
	switch q.Kind {
	case wire.Query_READ, wire.Query_STAT:
		return kindRead
	case wire.Query_LIST:
		return kindList
	case wire.Query_CHECK:
		return kindCheck
	case wire.Query_WATCH, wire.Query_FOLLOW:
		return kindWatch
	}
	return kindQuery
}

// count reports whether the request must also be given to sample.add.
func (m *meter) count(kind RequestKind, code wire.Code) (sampling bool) {
	m.requests[kind][min(code, wire.Code_INTERNAL)]++
	return m.sample != nil
}

func (m *meter) countConnect(caller *wire.OpenSession, code wire.Code) {
	if m.count(kindConnect, code) {
		m.sample.add(caller, request{kind: kindConnect, code: code})
	}
}

func (l *leader) countCommand(c *wire.Command, code wire.Code) {
	m := l.meter
	if kind, path := describeCommand(c); m.count(kind, code) {
		if s := l.leases.sessions[c.Session]; s != nil {
			m.sample.add(s.OpenSession, request{kind: kind, path: path, code: code, bytesIn: c.SizeVT()})
		}
	}
}

// observe counts the sessions' commands in an entry that has just applied, and logs what is notable in it.
func (l *leader) observe(batch *wire.Batch, effects *state.Effects) {
	for _, c := range batch.Commands {
		if c.GetSession() != 0 && c.Op != nil {
			l.countCommand(c, l.machine.Outcome(c))
		}
	}
	if observe := l.config.ObserveLockWait; observe != nil {
		for _, ms := range effects.WaitsMs {
			observe(time.Duration(ms) * time.Millisecond)
		}
	}
	l.server.audit.log(l.config.Logger, effects.Notable)
}

func (st *stream) countAnswer(q *wire.Query, answer *wire.Answer) {
	m, kind, code := &st.link.server.meter, kindOfQuery(q), answer.Error.GetCode()
	if !m.count(kind, code) {
		return
	}
	caller := &wire.OpenSession{Principal: st.owner, Host: st.link.origin.Name} // of a relay's fetch
	if st.session != nil {
		caller = st.session.OpenSession
	}
	m.sample.add(caller, request{kind: kind, path: q.Path, code: code, bytesIn: q.SizeVT(), bytesOut: answer.SizeVT()})
}

func (s *sample) add(by *wire.OpenSession, r request) {
	r.addTo(&s.total)
	key := [2]string{by.Principal, by.Host}
	c := s.callers[key]
	if c == nil && len(s.callers) < maxCallers {
		c = &wire.Caller{Principal: by.Principal, Host: by.Host}
		s.callers[key] = c
	}
	if c != nil {
		r.addTo(c)
		c.Pid = cmp.Or(by.Pid, c.Pid)
		if r.path != "" && r.code != wire.Code_INVALID_ARGUMENT && len(r.path) <= wire.MaxPathBytes {
			c.Path = r.path
		}
	}
}

func (r request) addTo(c *wire.Caller) {
	switch r.kind {
	case kindConnect:
		c.Connects++
	case kindEdit:
		c.Writes++
	case kindAcquire, kindRelease, kindNote:
		c.Locks++
	case kindRead, kindList, kindCheck, kindWatch, kindQuery:
		c.Reads++
	default:
		c.Others++
	}
	if r.code != wire.Code_OK {
		c.Failures++
	}
	c.BytesIn += uint64(r.bytesIn)
	c.BytesOut += uint64(r.bytesOut)
}

// weight orders callers. Four kibibytes cost the master about as much as one small request.
func weight(c *wire.Caller) uint64 {
	return c.Connects + c.Writes + c.Locks + c.Reads + c.Others + (c.BytesIn+c.BytesOut)>>12
}

// onTraffic answers at the end of a window. All who ask during one share it.
func (l *leader) onTraffic(st *stream, q *wire.Query) {
	if !st.isAdmin() {
		st.answer(q, &wire.Answer{Error: wire.Errorf(wire.Code_PERMISSION_DENIED, "only an administrator may see who loads the cell; run it as root on a replica, or with admin credentials")})
		return
	}
	m := l.meter
	if m.sample == nil {
		m.sample = &sample{callers: map[[2]string]*wire.Caller{}}
		began := time.Now()
		time.AfterFunc(trafficWindow, func() { l.server.finishSample(began) })
	}
	s := m.sample
	st.await(func(send func()) { s.askers = append(s.askers, send) }, func() {
		st.inTurn(func() { st.answer(q, &wire.Answer{Traffic: s.result}) })
	})
}

func (s *Server) finishSample(began time.Time) {
	s.mu.Lock()
	sample, lasted := s.meter.sample, time.Since(began)
	s.meter.sample = nil
	s.mu.Unlock()
	callers := slices.SortedFunc(maps.Values(sample.callers), func(a, b *wire.Caller) int {
		return cmp.Or(cmp.Compare(weight(b), weight(a)), cmp.Compare(a.Principal, b.Principal), cmp.Compare(a.Host, b.Host))
	})
	sample.result = &wire.Traffic{Ms: uint32(lasted.Milliseconds()), Callers: callers[:min(len(callers), maxCallersShown)], Total: &sample.total}
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, send := range sample.askers {
		send()
	}
}

// Figures are what the metrics and the status need besides Stats.
type Figures struct {
	Requests         Requests
	HistoryBytes     uint64
	LastBackupUnixMs int64
}

// Figures returns the current ones.
func (s *Server) Figures() Figures {
	s.mu.Lock()
	defer s.mu.Unlock()
	return Figures{Requests: s.meter.requests, HistoryBytes: uint64(s.machine.HistoryBytes()), LastBackupUnixMs: s.machine.LastBackupUnixMs()}
}

// Quota returns this member's setting.
func (s *Server) Quota() uint64 { return s.quotaBytes.Load() }

// SetQuota counts from the next entry that this member proposes.
func (s *Server) SetQuota(bytes uint64) { s.quotaBytes.Store(cmp.Or(bytes, wire.DefaultQuotaBytes)) }
