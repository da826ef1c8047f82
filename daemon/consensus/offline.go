package consensus

import (
	"errors"
	"fmt"
	"io"

	"github.com/hashicorp/raft"
)

// Bootstrap founds a cell in an empty store. Its one voter is id, and its Machine starts from snapshot.
func Bootstrap(store Store, id string, snapshot io.WriterTo) error {
	used, err := raft.HasExistingState(store, store, store.Snapshots())
	if err != nil {
		return err
	}
	if used {
		return errors.New("cannot found a cell in a store that already belongs to one")
	}
	// The snapshot stands for entry 1 of term 1. With that entry in no log, every later member is sent the snapshot.
	if err := store.SetUint64([]byte("CurrentTerm"), 1); err != nil {
		return err
	}
	founder := raft.Server{Suffrage: raft.Voter, ID: raft.ServerID(id), Address: raft.ServerAddress(id)}
	sink, err := store.Snapshots().Create(snapshotVersion, 1, 1, raft.Configuration{Servers: []raft.Server{founder}}, 1, transport{})
	if err == nil {
		_, err = writeSnapshot(snapshot, sink, func() bool { return true })
	}
	if err != nil {
		return fmt.Errorf("write the first snapshot: %w", err)
	}
	return nil
}

// Replay gives m all that a stopped member knows: its newest snapshot, then every later entry,
// whether committed or not. It leaves the store as it is.
func Replay(store Store, m Machine) error {
	meta, staleLog, err := restoreNewest(store, m)
	if err != nil || staleLog {
		return err
	}
	if meta.Index == 0 {
		return errors.New("this member has never received the cell's data: use another replica")
	}
	last, err := store.LastIndex()
	if err != nil {
		return err
	}
	for index := meta.Index + 1; index <= last; index++ {
		var log raft.Log
		if err := store.GetLog(index, &log); err != nil {
			return fmt.Errorf("read log entry %d: %w", index, err)
		}
		apply(m, []*raft.Log{&log})
	}
	return nil
}
