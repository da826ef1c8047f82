package main

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"os/signal"
	"path"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"

	"github.com/spf13/cobra"

	"chubby/client"
	"chubby/internal/proctree"
	"chubby/internal/shape"
	"chubby/internal/wire"
)

func init() { register(newEditCommand) }

// plainExtension is what of a name in the cell is safe to hand to an editor, which may choose its syntax by it.
var plainExtension = regexp.MustCompile(`\.[A-Za-z0-9]{1,16}$`)

func newEditCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "edit PATH",
		GroupID: groupFiles,
		Short:   "Change a file in your editor",
		Long: `Change a file, which need not exist, in $VISUAL or $EDITOR. It is written only if you have changed it,
the editor exits with 0, and nobody else has written it meanwhile. Otherwise your version is kept
on this host, and the error says where.`,
		Example:           "  chubby edit /app/config.toml",
		Args:              arguments(1, 1),
		ValidArgsFunction: completePath,
	}
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		var before []byte
		var stat client.Stat
		err := onPath(func(ctx context.Context, s *client.Session, path string) (err error) {
			if before, stat, err = s.Read(ctx, path); err != nil && !errors.Is(err, client.ErrNotFound) {
				return err
			}
			return checkEditable(ctx, s, path, stat)
		})(cmd, args)
		if err != nil {
			return err
		}
		return editCopy(args[0], before, func(after []byte) error {
			return withSession(func(ctx context.Context, s *client.Session) error {
				written, err := s.Write(ctx, args[0], after, client.WriteOptions{IfGeneration: &stat.Generation})
				if errors.Is(err, client.ErrConflict) {
					return wire.Errorf(wire.Code_CONFLICT, "%q was changed or deleted by another while you edited it, so nothing was written; edit it again, and merge your version in", args[0])
				} else if err != nil {
					return err
				}
				return show(cmd, shape.StatOf(written), func(*table) {})
			})
		})
	}
	return jsonFlag(cmd)
}

// checkEditable refuses a file that could not be saved, before the user has put work into it.
func checkEditable(ctx context.Context, s *client.Session, path string, stat client.Stat) error {
	if stat.Ephemeral {
		return wire.Errorf(wire.Code_PERMISSION_DENIED, "%q is an ephemeral file, which only its own session may write; change it in the program that made it, "+
			"or stop that program and then use 'chubby put'", path)
	}
	// No file has this generation, so the write changes nothing. But the cell checks the permission first.
	never := uint64(math.MaxUint64)
	if _, err := s.Write(ctx, path, nil, client.WriteOptions{IfGeneration: &never}); errors.Is(err, client.ErrPermissionDenied) {
		return err
	}
	return nil
}

// editCopy has the user change a private copy, and calls save if they did. It removes the copy unless that would lose their work.
func editCopy(name string, before []byte, save func([]byte) error) error {
	dir, err := os.MkdirTemp("", "chubby-edit-")
	if err != nil {
		return err
	}
	file := filepath.Join(dir, "file"+plainExtension.FindString(path.Base(name)))
	if err := os.WriteFile(file, before, 0o600); err != nil {
		return errors.Join(err, os.RemoveAll(dir))
	}
	editorErr := runEditor(file)
	after, err := os.ReadFile(file)
	if err == nil && bytes.Equal(before, after) {
		if editorErr == nil {
			notef("%s is unchanged", name)
		}
		return errors.Join(editorErr, os.RemoveAll(dir))
	}
	if err = cmp.Or(editorErr, err); err == nil {
		err = save(after)
	}
	if err != nil {
		notef("your version is kept in %s", file)
		return err
	}
	return os.RemoveAll(dir)
}

func runEditor(file string) error {
	standard := "vi"
	if runtime.GOOS == "windows" {
		standard = "notepad"
	}
	line := cmp.Or(strings.TrimSpace(os.Getenv("VISUAL")), strings.TrimSpace(os.Getenv("EDITOR")), standard)
	interrupts := make(chan os.Signal, 1) // Ctrl-C is for the editor
	signal.Notify(interrupts, os.Interrupt)
	defer signal.Stop(interrupts)
	editor := proctree.OnFile(line, file)
	editor.Stdin, editor.Stdout, editor.Stderr = os.Stdin, os.Stdout, os.Stderr
	if err := editor.Run(); err != nil {
		return fmt.Errorf("the editor %s failed, so nothing was written: %w", line, err)
	}
	return nil
}
