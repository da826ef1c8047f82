package shape

import (
	"encoding/hex"
	"slices"
	"time"

	"chubby/client"
	"chubby/internal/wire"
)

// Status is what `chubby status` prints.
type Status struct {
	CellID        string        `json:"cell_id"`
	Quorum        bool          `json:"quorum"`
	Master        *string       `json:"master"`
	Term          uint64        `json:"term"`
	AnsweredBy    string        `json:"answered_by"`
	SpareFailures int32         `json:"spare_failures"`
	Members       []Member      `json:"members"`
	Sessions      uint64        `json:"sessions"`
	Nodes         uint64        `json:"nodes"`
	Locks         uint64        `json:"locks"`
	StoredBytes   uint64        `json:"stored_bytes"`
	QuotaBytes    uint64        `json:"quota_bytes"`
	SessionBytes  uint64        `json:"session_bytes"`
	Version       *uint32       `json:"version"`
	Verification  *Verification `json:"verification"`
	Frozen        bool          `json:"frozen"`
	CAFingerprint string        `json:"ca_fingerprint"`
	LastBackup    *time.Time    `json:"last_backup"`
	Healthy       bool          `json:"healthy"`
	Problems      []string      `json:"problems"`
}

func StatusOf(s *client.CellStatus) Status {
	result := Status{
		CellID: s.CellId, Quorum: s.Quorum, Term: s.Term, AnsweredBy: s.AnsweredBy, SpareFailures: s.SpareFailures,
		Members: List(s.Members, MemberOf), Sessions: s.Sessions, Nodes: s.Nodes, Locks: s.Locks,
		StoredBytes: s.StoredBytes, QuotaBytes: s.QuotaBytes, Frozen: s.Frozen, CAFingerprint: s.CaFingerprint,
		SessionBytes: s.SessionBytes, Verification: VerificationOf(s.Verification),
	}
	result.Problems = Problems(s)
	result.Healthy = len(result.Problems) == 0
	if s.LastBackupUnixMs != 0 {
		result.LastBackup = new(time.UnixMilli(s.LastBackupUnixMs))
	}
	if s.Master != "" {
		result.Master = &s.Master
	}
	if VersionIsKnown(s) {
		result.Version = new(CellVersion(s))
	}
	return result
}

// VersionIsKnown is false where the version may have risen without the knowledge of the member that answered.
// An agent has no log, and a replica that restarts applies the end of its log only once there is a master.
func VersionIsKnown(s *client.CellStatus) bool {
	return s.Quorum || s.Version >= wire.NewestCellVersion
}

// CellVersion returns the cell's version. A member of version 1 leaves it out of the status.
func CellVersion(s *client.CellStatus) uint32 { return max(s.Version, wire.CellVersion1) }

// Member is an item of `chubby members`.
type Member struct {
	ID         string  `json:"id"`
	Name       string  `json:"name"`
	Address    string  `json:"address"`
	Role       string  `json:"role"`
	Alive      bool    `json:"alive"`
	LagEntries *uint64 `json:"lag_entries"`
	Version    *uint32 `json:"version"`
	CatchingUp bool    `json:"catching_up"`
}

func MemberOf(m *wire.MemberStatus) Member {
	result := Member{m.Id, m.Name, m.Address, m.Role, m.Alive, m.LagEntries, nil, m.CatchingUp}
	if m.Version != 0 {
		result.Version = &m.Version
	}
	return result
}

// Verification is what `chubby verify` prints.
type Verification struct {
	Index    uint64            `json:"index"`
	Time     time.Time         `json:"time"`
	Replicas []VerifiedReplica `json:"replicas"`
}

// VerifiedReplica is one replica's part in a Verification.
type VerifiedReplica struct {
	Name   string `json:"name"`
	Hash   string `json:"hash"`
	Result string `json:"result"` // same, differs or silent
}

func VerificationOf(v *client.Verification) *Verification {
	if v == nil {
		return nil
	}
	return &Verification{v.Index, time.UnixMilli(v.UnixMs).UTC(), List(v.Replicas, func(r *wire.ReplicaDigest) VerifiedReplica {
		result := "same"
		if len(r.Sum) == 0 {
			result = "silent"
		} else if slices.Contains(v.Differing(), r.Name) {
			result = "differs"
		}
		return VerifiedReplica{r.Name, hex.EncodeToString(r.Sum), result}
	})}
}
