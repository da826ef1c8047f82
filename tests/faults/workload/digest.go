package workload

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"io"

	"chubby/internal/state"
	"chubby/tests/faults/history"
)

// Digest sums up a member's snapshot. One that cannot be read back equals no other.
func Digest(name string, snapshot io.WriterTo) history.Replica {
	var data bytes.Buffer
	_, _ = snapshot.WriteTo(&data) // what is cut short does not restore
	sum := sha256.Sum256(data.Bytes())
	machine, err := state.Restore(&data)
	if err != nil {
		return history.Replica{Name: name, Digest: fmt.Sprint(name, ": ", err)}
	}
	return history.Replica{Name: name, Index: machine.Index(), Digest: fmt.Sprintf("%x", sum)}
}
