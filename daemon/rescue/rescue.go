// Package rescue saves a replica's state when its files are gone.
//
// Somebody deletes the data folders of all replicas at once. The cell's data is then only in their memory, and a
// replica that simply exited would take its copy along. So a replica whose store is gone stops serving, writes
// its state as a backup, and exits only once that is on disk.
package rescue

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"time"

	"chubby/daemon/datadir"
	"chubby/internal/fsutil"
	"chubby/internal/shell"
	"chubby/internal/wait"
)

const (
	pause                = time.Second
	attemptsPerComplaint = 60
)

// State is what a replica had applied when it stopped.
type State struct {
	Cell     string
	Member   string      // the replica's name
	Index    uint64      // of the last log entry
	Snapshot io.WriterTo // in the format of a backup
}

// Save writes the state of a replica that has stopped for the given cause, and returns the error to exit with,
// which says what to do next. It keeps trying until it succeeds or ctx ends.
func Save(ctx context.Context, dataDir string, state *State, cause error, log *slog.Logger) error {
	log.Error("this replica has stopped serving, and is saving the state that it has in memory", "error", cause)
	name := fmt.Sprintf("%s-%d.backup", state.Cell, state.Index)
	for attempt := 0; ; attempt++ {
		lastAttempt := ctx.Err() != nil
		path, err := state.saveAnywhere(dataDir, name)
		if err == nil {
			// The store does not know whose it is, so its advice has NAME too.
			member := shell.Word(state.Member)
			named := strings.NewReplacer("members remove NAME", "members remove "+member).Replace
			return fmt.Errorf("%s\nits state up to log entry %d is saved in %s\n"+
				"if the cell still has a quorum, that file is not needed: %s\n"+
				"if not, stop every member, take the saved file with the highest number among them, and run `chubby restore FILE --data DIR --name %s`",
				named(cause.Error()), state.Index, path, named(datadir.RejoinAdvice), member)
		}
		if lastAttempt {
			return fmt.Errorf("%w\nits state is lost: it was told to stop before that could be saved (%w)", cause, err)
		}
		if attempt%attemptsPerComplaint == 0 {
			log.Error("cannot save the state yet, and keeps trying; do not stop this process, but give its user the data folder, with room in it",
				"folder", dataDir, "error", err)
		}
		wait.Sleep(ctx, pause)
	}
}

// saveAnywhere also tries the folder that systemd provides. A service's view of the file system is
// read-only but for its own folders, so it can never use a data folder that was deleted and made again.
func (s *State) saveAnywhere(dataDir, name string) (path string, err error) {
	for _, dir := range datadir.RescuePlaces(dataDir) {
		path = filepath.Join(dir, datadir.RescueDir, name)
		failure := fsutil.MakePrivateDir(dir)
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

func (s *State) save(path string) error {
	dir := filepath.Dir(path)
	if err := fsutil.MakePrivateDir(dir); err != nil {
		return err
	}
	err := fsutil.WriteSecret(path, func(file io.Writer) error {
		out := bufio.NewWriter(file)
		_, err := s.Snapshot.WriteTo(out)
		return errors.Join(err, out.Flush())
	})
	if err != nil {
		return err
	}
	// The folders above may have been made just now too. This user may not be allowed to open the outermost.
	if err := errors.Join(fsutil.SyncDir(dir), fsutil.SyncDir(filepath.Dir(dir))); err != nil {
		return err
	}
	_ = fsutil.SyncDir(filepath.Dir(filepath.Dir(dir)))
	// The rm -r that deleted the store may still be running, and take this file too.
	time.Sleep(pause)
	_, err = os.Stat(path)
	return err
}

// MentionSaved adds to the error of a start, if a state has been saved in the data folder. After a rescue, a
// supervisor starts the member every second, and those errors would bury the one that said what to do.
func MentionSaved(dataDir string, err error) error {
	if err == nil || !datadir.HasRescued(dataDir) {
		return err
	}
	return fmt.Errorf("%w\na replica that lost its files here has saved its state in %s, for `chubby restore`", err, filepath.Join(dataDir, datadir.RescueDir))
}
