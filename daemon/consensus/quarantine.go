package consensus

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/hashicorp/raft"
)

// ErrQuarantined says that a member's data is known to differ from the cell's, so that it must never serve again.
var ErrQuarantined = errors.New("this replica's data is quarantined")

// keyQuarantine holds the reason in the stable store.
const keyQuarantine = "Quarantine"

// Quarantine takes a member whose data cannot be trusted out of service for good. It records the reason durably
// and then fails the node, and Start refuses the store from then on. Replay still reads it.
//
// It waits for one write to the disk, and may be called from the Machine.
func (n *Node) Quarantine(reason string) {
	reason = cmp.Or(reason, "no reason was given") // an empty value would read as none
	if err := n.config.Store.Set([]byte(keyQuarantine), []byte(reason)); err != nil {
		// Only the text is passed on: a caller that saw a full disk here would wait for space and start again.
		reason += " (do not start it again: this could not be recorded: " + err.Error() + ")"
	}
	n.fail(quarantineError(reason))
}

// quarantineError cannot count on a quorum. The replica whose folder went back may be found out at the same
// moment, and in a cell of three only one voter is then left.
func quarantineError(reason string) error {
	return fmt.Errorf("%w: %s. Keep its data folder as evidence, and run `chubby status` on another member\n"+
		"if that shows a quorum, remove this member with `chubby members remove`, and join again with an empty folder\n"+
		"if none can form, stop every member and run `chubby recover` on the one replica whose writes you want to keep: "+
		"this one, or another that is not catching up; to read a replica's files first, run `chubby recover --copy` on a copy of its folder",
		ErrQuarantined, reason)
}

func checkQuarantine(store raft.StableStore) error {
	reason, err := readKey(store, keyQuarantine)
	if err != nil || len(reason) == 0 {
		return err
	}
	return quarantineError(string(reason))
}

// readKey returns nil for a key that was never set. Raft lets a store say that with an error of this text.
func readKey(store raft.StableStore, key string) ([]byte, error) {
	value, err := store.Get([]byte(key))
	if err != nil && err.Error() == "not found" {
		return nil, nil
	}
	return value, err
}
