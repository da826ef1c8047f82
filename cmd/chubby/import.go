package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"chubby/client"
	"chubby/internal/transfer"
	"chubby/internal/wire"
)

func init() { register(newImportCommand) }

// changesResult is what import and diff print.
type changesResult struct {
	Revision uint64            `json:"revision"` // of the directory without the changes
	Changes  []transfer.Change `json:"changes"`
}

func newImportCommand() *cobra.Command {
	var job transfer.Import
	cmd := &cobra.Command{
		Use:     "import DIR|- PATH",
		GroupID: groupFiles,
		Short:   "Copy a folder or a tar stream into a directory, in one transaction",
		Long: `Copy a folder, or with - a tar stream, into a directory, and list the changes. Only what differs is
written, all in one transaction. If that would pass 999 steps or 4 MiB, nothing is, unless --split
allows several. The access rules then go first, and if it is interrupted, running it again does the rest.

Ephemeral files are left alone. A stream from 'chubby export' is imported whole, with its access rules.
From any other source, a .git or a .chubby is left out.`,
		Example: `  chubby import ./config /app --delete --dry-run
  git archive HEAD:config | chubby import - /app --delete`,
		Args: arguments(2, 2),
		ValidArgsFunction: func(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
			if len(args) == 0 {
				return nil, cobra.ShellCompDirectiveFilterDirs
			}
			return completePath(cmd, args[1:], typed)
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			return onSource(cmd, args[1], args[0], func(ctx context.Context, s *client.Session, root string, source transfer.Source) error {
				changes, revision, err := job.Run(ctx, s, root, source.Tree)
				if err != nil {
					return err
				}
				if len(source.LeftOut) > 0 {
					notef("left out, as git's or chubby's own: %.500s", strings.Join(source.LeftOut, ", "))
				}
				if job.DryRun && !wantsJSON(cmd) {
					defer notef("nothing was changed; %s is at revision %d", root, revision)
				}
				return show(cmd, changesResult{revision, changes}, func(t *table) {
					for _, change := range changes {
						t.row(change.Kind, shownPath(change.Path, change.IsDir))
					}
				})
			})
		},
	}
	cmd.Flags().BoolVar(&job.Delete, "delete", false, "also delete what the source lacks")
	cmd.Flags().BoolVar(&job.Split, "split", false, "use several transactions if one is too small; others then see the import in parts")
	cmd.Flags().BoolVarP(&job.DryRun, "dry-run", "n", false, "list the changes, and make none")
	cmd.Flags().Func("if-revision", "only if the directory is at revision `N`, where 0 means that it does not exist", func(text string) error {
		n, err := strconv.ParseUint(strings.TrimSpace(text), 10, 64)
		if job.IfRevision = &n; err != nil {
			return errors.New("pass a revision that 'chubby export' or --dry-run printed, or 0")
		}
		return nil
	})
	return jsonFlag(cmd)
}

// onSource reads a folder, or for - a tar stream, and only then opens a session.
func onSource(cmd *cobra.Command, path, folder string, job func(ctx context.Context, s *client.Session, root string, source transfer.Source) error) error {
	root, err := pathBesideFolder(cmd, path, folder)
	if err != nil {
		return err
	}
	var source transfer.Source
	switch {
	case folder == "":
		err = usagef("the folder's name is empty")
	case folder != "-":
		if source, err = transfer.ReadFolder(folder); errors.Is(err, fs.ErrNotExist) && isFolder(path) {
			err = swapped(cmd, err)
		}
	case isTerminal(os.Stdin):
		err = usagef("- reads a tar stream from standard input: give it a file or a pipe")
	default:
		source, err = transfer.ReadTar(os.Stdin)
	}
	if err != nil {
		return err
	}
	return withSession(func(ctx context.Context, s *client.Session) error { return job(ctx, s, root, source) })
}

// pathBesideFolder cleans the path of a command that also takes a folder. The two are easily swapped.
func pathBesideFolder(cmd *cobra.Command, path, folder string) (string, error) {
	root, invalid := wire.CleanPath(path)
	if invalid != nil && strings.HasPrefix(folder, "/") {
		return "", swapped(cmd, invalid)
	}
	return root, invalid.Err()
}

func swapped(cmd *cobra.Command, cause error) error {
	return fmt.Errorf("%w\nare the arguments swapped? PATH is in the cell, and DIR on this host: %s", cause, cmd.UseLine())
}

func isFolder(name string) bool {
	info, err := os.Stat(name)
	return err == nil && info.IsDir()
}
