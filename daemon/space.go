package daemon

import (
	"errors"
	"slices"
	"time"
)

const spaceCheckInterval = time.Second

var errSpaceFreed = errors.New("the disk has space again")

func isDiskFull(err error) bool {
	return slices.ContainsFunc(diskFullErrors, func(full error) bool { return errors.Is(err, full) })
}

// awaitSpace ends this run of the member once its store opens. Opening empties the journal into
// the database, so it needs the space that a running replica would.
func (m *member) awaitSpace() {
	for sleep(m.ctx, spaceCheckInterval) {
		store, err := m.openStore(m.dir)
		if err == nil {
			err = store.Close()
		}
		switch {
		case err == nil:
			m.fail(errSpaceFreed)
			return
		case !isDiskFull(err):
			m.fail(strandedError{err})
			return
		}
	}
}
