package main

import (
	"context"
	"os"

	"github.com/spf13/cobra"

	"chubby/client"
	"chubby/internal/mirror"
	"chubby/internal/transfer"
)

func init() { register(newExportCommand) }

type exportResult struct {
	Path     string  `json:"path"`
	Revision *uint64 `json:"revision"` // null for a backup
	Nodes    int     `json:"nodes"`
}

func newExportCommand() *cobra.Command {
	var backup string
	cmd := &cobra.Command{
		Use:     "export PATH DIR|-",
		GroupID: groupFiles,
		Short:   "Copy a directory, as of one instant, to a folder or a tar stream",
		Long: `Copy a directory, as of one instant, to a folder, and print its revision. Files of the same name
are replaced, and others are left. Ephemeral files are not copied.

With - it writes a tar stream, which also keeps the access rules for 'chubby import'.`,
		Example: `  chubby export /app ./app
  chubby export /app - --from-backup monday.backup | chubby import - /app`,
		Args:              arguments(2, 2),
		ValidArgsFunction: completePathThenFolder,
		RunE: func(cmd *cobra.Command, args []string) error {
			root, err := pathBesideFolder(cmd, args[0], args[1])
			if err != nil {
				return err
			}
			asTar := args[1] == "-"
			if asTar && (wantsJSON(cmd) || isTerminal(os.Stdout)) {
				return usagef("- writes a tar stream to standard output: send that to a file or a pipe, without --json")
			}
			tree, revision, hasRules, err := readToExport(root, backup, asTar)
			if err != nil {
				return err
			} else if asTar {
				return transfer.WriteTar(os.Stdout, tree)
			} else if err := mirror.Export(args[1], tree); err != nil {
				return err
			}
			if hasRules {
				notef("%s has access rules, which a folder does not keep; a tar stream does: give - in place of the folder", root)
			}
			return show(cmd, exportResult{root, revision, len(tree) - 1}, func(t *table) {
				if revision != nil {
					t.row("revision", *revision)
				}
			})
		},
	}
	cmd.Flags().Func("from-backup", "read this backup `FILE`, or - for standard input, and not the cell", setNotEmpty(&backup))
	return jsonFlag(cmd)
}

func readToExport(root, backup string, withAccess bool) (tree transfer.Tree, revision *uint64, hasRules bool, err error) {
	if backup == "" {
		revision = new(uint64)
		err = withSession(func(ctx context.Context, s *client.Session) (err error) {
			if withAccess {
				tree, err = transfer.ReadWithAccess(ctx, s, root)
			} else if tree, *revision, err = transfer.ReadLasting(ctx, s, root); err == nil {
				hasRules, err = transfer.HasRules(ctx, s, root)
			}
			return err
		})
		return tree, revision, hasRules, err
	}
	file := os.Stdin
	if backup != "-" {
		if file, err = os.Open(backup); err != nil {
			return nil, nil, false, err
		}
		defer file.Close()
	}
	tree, hasRules, err = transfer.ReadBackup(file, root)
	return tree.Lasting(), nil, hasRules, err
}

func completePathThenFolder(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
	if len(args) == 1 {
		return nil, cobra.ShellCompDirectiveFilterDirs
	}
	return completePath(cmd, args, typed)
}
