// Package inspect reads a stopped member's folder or a backup, and changes neither.
package inspect

import (
	"errors"
	"fmt"
	"io"

	"chubby/daemon/consensus"
	"chubby/daemon/datadir"
	"chubby/internal/pki"
	"chubby/internal/state"
	"chubby/internal/wire"
	"chubby/raftstore"
)

// Report is what was found. The parts that a folder or a backup lacks are nil.
type Report struct {
	Member  *pki.Identity
	CopyOf  string // the original, if the folder has been found to be a copy
	Removed bool   // from its cell, and it has erased its keys
	Log     *consensus.Summary
	State   *State
}

// State is what `chubby recover` or `chubby restore` would start from.
type State struct {
	state.Stats
	Index      uint64
	LastUnixMs int64 // the latest time that is known of it, by a master's clock; 0 if none is
	Members    []*wire.Member
}

// Backup verifies a backup in full.
func Backup(r io.Reader) (Report, error) {
	var m machine
	if err := m.Restore(r); err != nil {
		return Report{}, err
	}
	return Report{State: m.describe()}, nil
}

// Folder verifies a replica's store in full, and replays its whole log.
func Folder(dir string) (Report, error) {
	member, err := datadir.Peek(dir)
	if err != nil {
		return Report{}, err
	}
	self, err := member.Self() // also of one that was removed, from which a cell can still be recovered
	if err != nil {
		return Report{}, err
	}
	report := Report{Member: &self}
	_, report.Removed = member.Removed()
	if report.CopyOf, _ = member.CopyOf(); report.Member.Role == pki.RoleAgent {
		return report, nil
	}
	store, err := member.ReadStore(report.Member.ID)
	if errors.Is(err, raftstore.ErrInUse) {
		return Report{}, wire.Errorf(wire.Code_CONFLICT, "the member in %s is running; stop it first, or ask it with `chubby status`", dir)
	} else if err != nil {
		return Report{}, err
	}
	defer store.Close()
	if report.Log, err = consensus.Summarise(store); err != nil || report.Log.SnapshotIndex == 0 {
		return report, err
	}
	var m machine
	if err := errors.Join(consensus.Replay(store, &m), m.err); err != nil {
		return Report{}, err
	}
	report.State = m.describe()
	return report, nil
}

// machine is a consensus.Machine that serves nobody.
type machine struct {
	state      *state.Machine
	lastUnixMs int64
	err        error
}

func (m *machine) Apply(entries []consensus.Entry) {
	for _, entry := range entries {
		if m.err != nil {
			return
		}
		batch, err := wire.ParseBatch(entry.Data)
		if err != nil {
			m.err = fmt.Errorf("log entry %d: %w", entry.Index, err)
			return
		}
		m.state.Apply(entry.Index, entry.Term, batch)
		m.lastUnixMs = batch.UnixMs
	}
}

func (m *machine) Snapshot() io.WriterTo { return m.state.Snapshot() }

func (m *machine) Restore(r io.Reader) (err error) {
	if m.state, err = state.Restore(r); err == nil {
		m.lastUnixMs = m.state.LastRecordUnixMs()
	}
	return err
}

func (m *machine) describe() *State {
	return &State{Stats: m.state.Stats(), Index: m.state.Index(), LastUnixMs: m.lastUnixMs, Members: m.state.Roster().Members}
}
