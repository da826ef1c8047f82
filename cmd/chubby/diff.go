package main

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"strings"
	"unicode/utf8"

	"github.com/aymanbagabas/go-udiff"
	"github.com/spf13/cobra"

	"chubby/client"
	"chubby/internal/shape"
	"chubby/internal/transfer"
)

func init() { register(newDiffCommand) }

// exitNotCompared is diff(1)'s code for trouble. It replaces exitNo for errors, since that says "they differ" here.
const exitNotCompared = 2

func newDiffCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "diff PATH DIR|-",
		GroupID: groupFiles,
		Short:   "Show how a folder differs from a directory",
		Long: `Show what 'chubby import --delete DIR PATH' would do to the contents of a directory, as a unified
diff. With - it reads a tar stream. The exit code is 0 if there is no difference, 1 if there is one,
and 2 or more if they could not be compared.`,
		Example: `  chubby diff /app ./config
  chubby export /app - --from-backup monday.backup | chubby diff /app -`,
		Args:              arguments(2, 2),
		ValidArgsFunction: completePathThenFolder,
		RunE: func(cmd *cobra.Command, args []string) error {
			differ := false
			err := onSource(cmd, args[0], args[1], func(ctx context.Context, s *client.Session, root string, source transfer.Source) error {
				want := source.Tree
				have, revision, err := transfer.Read(ctx, s, root)
				if err != nil {
					return err
				}
				changes := transfer.Compare(root, have, want)
				differ = len(changes) > 0
				if wantsJSON(cmd) {
					return show(cmd, changesResult{revision, changes}, nil)
				}
				out := bufio.NewWriter(os.Stdout)
				for _, change := range changes {
					writeDiff(out, change, have[change.Name].Data, want[change.Name].Data)
				}
				return out.Flush()
			})
			code := report(err)
			switch {
			case code == exitNo:
				code = exitNotCompared
			case code == 0 && differ:
				code = exitNo
			}
			return exitStatus(code)
		},
	}
	return jsonFlag(cmd)
}

// writeDiff spells out control characters other than tabs, since anyone may have written them.
func writeDiff(out io.Writer, change transfer.Change, before, after []byte) {
	fmt.Fprintln(out, change.Kind, escape(shownPath(change.Path, change.IsDir)))
	if change.IsDir {
		return
	}
	if isBinary(before) || isBinary(after) {
		fmt.Fprintf(out, "binary, from %d bytes to %d\n", len(before), len(after))
		return
	}
	for line := range strings.Lines(udiff.Unified("a/"+change.Name, "b/"+change.Name, string(before), string(after))) {
		fmt.Fprintln(out, strings.Join(shape.List(strings.Split(strings.TrimSuffix(line, "\n"), "\t"), printable), "\t"))
	}
}

func isBinary(data []byte) bool { return !utf8.Valid(data) || bytes.IndexByte(data, 0) >= 0 }
