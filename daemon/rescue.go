package daemon

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"chubby/raftstore"
)

// Somebody deletes the data folders of all replicas at once. The cell's data is then only in their
// memory, and a replica that simply exited would take its copy along. So a replica whose store is
// gone stops serving, writes its state as a backup, and exits only once that is on disk.

const (
	rescueDir = "rescue" // in the data folder

	identityCheckInterval = time.Second
	strandedStopTimeout   = 10 * time.Second
	rescuePause           = time.Second
	rescuesPerComplaint   = 60
)

// strandedError is a failure after which the replica could not start again from its folder.
type strandedError struct{ error }

func (e strandedError) Unwrap() error { return e.error }

func isStranded(err error) bool {
	_, stranded := errors.AsType[strandedError](err)
	return stranded || errors.Is(err, raftstore.ErrLost) || errors.Is(err, raftstore.ErrDamaged)
}

// lastState is what a replica had applied when it stopped.
type lastState struct {
	snapshot io.WriterTo // in the format of a backup
	index    uint64
}

// lastState returns nil for a replica that has applied nothing yet.
func (r *replica) lastState() *lastState {
	index := r.node.Stats().AppliedIndex
	if index == 0 {
		return nil
	}
	return &lastState{r.server.Snapshot(), index}
}

// watchIdentity covers the one file outside the store that a start, or `chubby recover`, cannot do without.
func (m *member) watchIdentity() {
	path := filepath.Join(m.dir, identityFile)
	for sleep(m.ctx, identityCheckInterval) {
		if _, err := os.Lstat(path); errors.Is(err, fs.ErrNotExist) {
			m.fail(strandedError{fmt.Errorf("this replica cannot go on: %s was deleted or moved", path)})
			return
		}
	}
}

// stopStranded does not wait for ever: closing a database whose file was cut short can hang, and
// the state must be saved all the same.
func (m *member) stopStranded() {
	stopped := make(chan error, 1)
	go func() { stopped <- m.stop() }()
	select {
	case <-stopped: // with the failure that is known already
	case <-time.After(strandedStopTimeout):
	}
}

// rescue saves the state of a stopped replica, and returns the error to exit with. It keeps trying
// until it succeeds or ctx ends.
func (m *member) rescue(ctx context.Context, dataDir string, state *lastState, cause error) error {
	m.log.Error("this replica has stopped serving, and is saving the state that it has in memory", "error", cause)
	name := fmt.Sprintf("%s-%d.backup", m.self.Cell, state.index)
	for attempt := 0; ; attempt++ {
		lastAttempt := ctx.Err() != nil
		path, err := state.saveAnywhere(dataDir, name)
		if err == nil {
			return fmt.Errorf("%w\nits state up to log entry %d is saved in %s\n"+
				"if the cell still has a quorum, that file is not needed: %s\n"+
				"if not, stop every member, take the saved file with the highest number among them, and run `chubby restore FILE --data DIR`",
				cause, state.index, path, rejoinAdvice)
		}
		if lastAttempt {
			return fmt.Errorf("%w\nits state is lost: it was told to stop before that could be saved (%w)", cause, err)
		}
		if attempt%rescuesPerComplaint == 0 {
			m.log.Error("cannot save the state yet, and keeps trying; do not stop this process, but give its user the data folder, with room in it",
				"folder", dataDir, "error", err)
		}
		sleep(ctx, rescuePause)
	}
}

// saveAnywhere also tries the folder that systemd provides. A service's view of the file system is
// read-only but for its own folders, so it can never use a data folder that was deleted and made again.
func (s *lastState) saveAnywhere(dataDir, name string) (path string, err error) {
	for _, dir := range append([]string{dataDir}, filepath.SplitList(os.Getenv("STATE_DIRECTORY"))...) {
		path = filepath.Join(dir, rescueDir, name)
		failure := makePrivateDir(dir)
		if failure == nil {
			failure = s.save(path)
		}
		if failure == nil {
			return path, nil
		}
		err = errors.Join(err, failure)
	}
	return "", err
}

func (s *lastState) save(path string) error {
	dir := filepath.Dir(path)
	if err := makePrivateDir(dir); err != nil {
		return err
	}
	file, err := os.CreateTemp(dir, "*"+newFileEnd) // only for its owner
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	out := bufio.NewWriter(file)
	_, err = s.snapshot.WriteTo(out)
	if err := errors.Join(err, out.Flush(), file.Sync(), file.Close()); err != nil {
		return err
	}
	if err := os.Rename(file.Name(), path); err != nil {
		return err
	}
	if err := errors.Join(syncDir(dir), syncDir(filepath.Dir(dir))); err != nil {
		return err
	}
	_ = syncDir(filepath.Dir(filepath.Dir(dir))) // the data folder's parent may be closed to reading
	time.Sleep(rescuePause)                      // the rm -r that began it all may still be running
	_, err = os.Stat(path)
	return err
}

// pointToRescue adds to the error of a start that finds no member. A supervisor repeats that
// error every second, and so buries the one that said what to do.
func pointToRescue(dataDir string, err error) error {
	saved, _ := fs.Glob(os.DirFS(dataDir), rescueDir+"/*.backup")
	if err == nil || len(saved) == 0 {
		return err
	}
	return fmt.Errorf("%w\na replica that lost its files here has saved its state in %s, for `chubby restore`", err, filepath.Join(dataDir, rescueDir))
}
