package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"

	"chubby/client"
	"chubby/internal/state"
)

func init() { register(newBackupCommand) }

func newBackupCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "backup FILE",
		GroupID: groupCell,
		Short:   "Save the cell's state as of one instant, while it serves",
		Long: `Save the cell's state as of one instant, while it serves. FILE may be - for standard output.

The backup is loaded as it arrives, as a restore would load it, and replaces FILE only if that
succeeds. Only you can read the file.`,
		Example: `  chubby backup cell.backup
  chubby backup - | gzip > cell.backup.gz`,
		Args: arguments(1, 1),
		RunE: func(_ *cobra.Command, args []string) error {
			return withSession(func(ctx context.Context, s *client.Session) error {
				var saved state.Stats
				meter := newProgress("backup", 0)
				err := writeOutput(args[0], func(w io.Writer) (err error) {
					defer meter.finish()
					saved, err = checkedBackup(ctx, s, io.MultiWriter(w, meter))
					return err
				})
				if err == nil {
					noteBackup(ctx, s)
				}
				if err == nil && isTerminal(os.Stderr) {
					notef("saved and verified %s in %s", count(int(saved.Nodes), "node"), byteSize(meter.done))
				}
				return err
			})
		},
	}
}

// noteBackup cannot fail the backup, which is safe by now. A cell of version 1 keeps no such note.
func noteBackup(ctx context.Context, s *client.Session) {
	if err := s.NoteBackup(ctx); err != nil && !errors.Is(err, client.ErrInvalidArgument) {
		notef("the backup is saved, but the cell may not know, and would then report an older one: %v", err)
	}
}

// checkedBackup writes a backup to w, and fails unless it can be restored.
func checkedBackup(ctx context.Context, s *client.Session, w io.Writer) (state.Stats, error) {
	reader, writer := io.Pipe()
	fetched := make(chan error, 1)
	go func() {
		err := s.Backup(ctx, io.MultiWriter(w, writer))
		writer.CloseWithError(err)
		fetched <- err
	}()
	machine, err := state.Restore(reader)
	if err != nil {
		err = fmt.Errorf("the backup did not verify: %w", err)
	}
	reader.CloseWithError(err)
	if err = cmp.Or(<-fetched, err); err != nil {
		return state.Stats{}, err
	}
	return machine.Stats(), nil
}
