package state

import (
	"strconv"

	"chubby/internal/wire"
)

// About the memory that each thing takes besides its text.
const (
	sessionOverheadBytes = 512
	requestOverheadBytes = 384
	orphanBytes          = 256
	callOverheadBytes    = 32
	resultOverheadBytes  = 128
	statBytes            = 144
)

// Kept replies are bounded for the cell as a whole, since the limits on sessions and on calls in flight
// multiply to far more than any host has. Past wire.MaxReplyBytes only modest calls go through. A refusal
// is a kept reply too, so at twice that, a session that goes on piling them up is expired.
const (
	maxSessionReplyBytes = wire.MaxReplyBytes / 4
	modestReplyBytes     = 4 << 10
	modestSteps          = 8
	recklessReplyBytes   = 64 << 10
)

// maxNoteQuotaDepth is the deepest that a subtree's quota can lie and still count the long lock requests under it.
// Each level can cost such a request an entry in a table.
const maxNoteQuotaDepth = 8

var tooManyReplies = failure(wire.Code_LIMIT_EXCEEDED,
	"too many replies are waiting for clients to acknowledge them; let some calls finish first")

// usage is the size of the replicated state that is not the tree.
type usage struct {
	sessionBytes   int64
	plainLockBytes int64
	longLockBytes  int64 // of paths and notes beyond wire.PlainLockBytes, which count against the quota
	replyBytes     int64
	rosterBytes    int64 // 0 until somebody asks

	longLockBytesAt map[string]int64 // at and under each path, down to maxNoteQuotaDepth
}

// quotaUsed returns what counts against the quota.
func (m *Machine) quotaUsed() uint64 {
	if !m.since(wire.CellVersion2) {
		return uint64(m.storedBytes)
	}
	return uint64(m.storedBytes + m.usage.longLockBytes)
}

// sessionBytes returns what does not.
func (m *Machine) sessionBytes() uint64 {
	u := &m.usage
	if u.rosterBytes == 0 {
		u.rosterBytes = int64(m.roster.SizeVT())
	}
	all := m.storedBytes + u.sessionBytes + u.plainLockBytes + u.longLockBytes + u.replyBytes + u.rosterBytes + int64(m.orphans.Len())*orphanBytes
	return uint64(all) - m.quotaUsed()
}

func (u *usage) countSession(s *sessionRecord, sign int64) {
	u.sessionBytes += sign * int64(sessionOverheadBytes+s.info.SizeVT())
}

func (u *usage) countRequest(r *requestRecord, sign int64) {
	long := longLockBytes(r.path, r.note)
	u.longLockBytes += sign * long
	u.plainLockBytes += sign * (int64(requestOverheadBytes+len(r.path)+len(r.note)) - long)
	if long > 0 {
		u.countLongLock(r.path, sign*long)
	}
}

func (u *usage) countLongLock(path string, bytes int64) {
	if u.longLockBytesAt == nil {
		u.longLockBytesAt = map[string]int64{}
	}
	for above := range wire.Lineage(path) {
		if wire.Depth(above) > maxNoteQuotaDepth {
			return
		}
		if u.longLockBytesAt[above] += bytes; u.longLockBytesAt[above] == 0 {
			delete(u.longLockBytesAt, above)
		}
	}
}

func longLockBytes(path string, note []byte) int64 {
	return int64(max(0, len(path)+len(note)-wire.PlainLockBytes))
}

// callBytes is what an open call costs. One that is pending is counted as the request that waits.
func callBytes(result *wire.Result) int64 {
	switch result {
	case pending:
		return 0
	case unseen:
		return callOverheadBytes
	}
	namesBytes := 0
	for _, name := range result.Names {
		namesBytes += len(name)
	}
	return int64(callOverheadBytes + resultOverheadBytes + statBytes*len(result.Stats) + len(result.Error.GetMessage()) + len(result.Certificate) + namesBytes)
}

// checkRoomForRequest bounds the lock requests of the whole cell.
func (m *Machine) checkRoomForRequest(s *session, a *wire.Acquire) *wire.Error {
	const maxWithSpares = wire.MaxCellLockRequests + wire.SpareLockRequests*wire.MaxSessions
	n := m.requestLog.Len()
	if m.since(wire.CellVersion2) && (n >= maxWithSpares || n >= wire.MaxCellLockRequests && s.requests.Len() >= wire.SpareLockRequests) {
		return wire.Errorf(wire.Code_LIMIT_EXCEEDED, "cannot lock %q: the cell has its limit of %d locks held or awaited; release some first (`chubby sessions` shows who has them)", a.Path, wire.MaxCellLockRequests)
	}
	return m.checkRoomForNote(a.Path, longLockBytes(a.Path, a.Note))
}

// checkRoomForNote checks the quotas before a lock request grows.
func (m *Machine) checkRoomForNote(path string, growth int64) *wire.Error {
	if !m.since(wire.CellVersion2) || growth <= 0 {
		return nil
	}
	refusal := func(what string, quota uint64) *wire.Error {
		return wire.Errorf(wire.Code_LIMIT_EXCEEDED,
			"the lock %q would take %s past its quota of %d bytes; keep its path and note within %d bytes, which always works, or delete files or raise the quota",
			path, what, quota, wire.PlainLockBytes)
	}
	if m.quotaUsed()+uint64(growth) > m.quotaBytes {
		return refusal("the cell's data", m.quotaBytes)
	}
	for p := range m.quotasAlong(path) {
		if m.usedBytes(p)+uint64(growth) > p.rule.quota {
			return refusal(strconv.Quote(p.path), p.rule.quota)
		}
	}
	return nil
}

// hasRoomForReply reports whether a command that could be refused may run, and have its reply kept.
func (m *Machine) hasRoomForReply(s *session, c *wire.Command) bool {
	if !m.since(wire.CellVersion2) {
		return true
	}
	modest := s.replyBytes <= modestReplyBytes && len(c.GetEdit().GetSteps()) <= modestSteps
	return modest || s.replyBytes <= maxSessionReplyBytes && m.usage.replyBytes <= wire.MaxReplyBytes
}

// isReckless reports whether the cell can keep no more for a session that is about to open numbers up to seq.
func (m *Machine) isReckless(s *session, seq uint64) bool {
	if !m.since(wire.CellVersion2) || m.usage.replyBytes <= 2*wire.MaxReplyBytes || seq < s.nextSeq {
		return false
	}
	return s.replyBytes+callOverheadBytes*int64(min(seq-s.nextSeq, maxOpenCalls)) > recklessReplyBytes
}
