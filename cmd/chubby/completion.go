package main

import (
	"cmp"
	"context"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"chubby/client"
	"chubby/internal/shape"
	"chubby/internal/wire"
)

func init() { register(newCompletionCommand) }

// completionTimeout bounds how long Tab waits for the cell.
const completionTimeout = time.Second

func newCompletionCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "completion bash|zsh|fish|powershell",
		Short: "Print a shell's script for completing commands and the cell's paths",
		Example: `  source <(chubby completion bash)
  chubby completion fish > ~/.config/fish/completions/chubby.fish`,
		Args:      cobra.MatchAll(arguments(1, 1), cobra.OnlyValidArgs),
		ValidArgs: []string{"bash", "zsh", "fish", "powershell"},
		RunE: func(cmd *cobra.Command, args []string) error {
			switch args[0] {
			case "bash":
				return cmd.Root().GenBashCompletionV2(os.Stdout, true)
			case "zsh":
				return cmd.Root().GenZshCompletion(os.Stdout)
			case "fish":
				return cmd.Root().GenFishCompletion(os.Stdout, true)
			}
			return cmd.Root().GenPowerShellCompletionWithDesc(os.Stdout)
		},
	}
}

func completePath(_ *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
	return completeFrom(args, typed, nodeNames)
}

// completeLockPath also offers the locks in use, which need not be nodes.
func completeLockPath(_ *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
	return completeFrom(args, typed, nodeNames, lockNames)
}

func completeLockArguments(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
	if len(args) > 0 {
		return nil, cobra.ShellCompDirectiveDefault
	}
	return completeLockPath(cmd, args, typed)
}

// nameSource lists the names in a directory, with a slash after those that have more below them.
type nameSource func(ctx context.Context, s *client.Session, dir string) []string

func completeFrom(args []string, typed string, sources ...nameSource) ([]string, cobra.ShellCompDirective) {
	directive := cobra.ShellCompDirectiveNoFileComp
	prefix := cmp.Or(typed[:strings.LastIndexByte(typed, '/')+1], "/")
	dir, bad := wire.CleanPath(prefix)
	if len(args) > 0 || bad != nil {
		return nil, directive
	}
	ctx, cancel := context.WithTimeout(context.Background(), completionTimeout)
	defer cancel()
	s, err := client.Connect(ctx, clientOptions())
	if err != nil {
		return nil, directive
	}
	defer s.Close()
	var paths []string
	for _, source := range sources {
		for _, name := range source(ctx, s, dir) {
			if path := prefix + name; strings.HasPrefix(path, typed) && isPlainWord(path) {
				paths = append(paths, path)
				if strings.HasSuffix(name, "/") {
					directive |= cobra.ShellCompDirectiveNoSpace
				}
			}
		}
	}
	slices.Sort(paths)
	return slices.Compact(paths), directive
}

// isPlainWord reports whether a name is safe to offer. Anyone may have created a node named $(command),
// and the shells' completion scripts expand what they get.
func isPlainWord(text string) bool {
	return printable(text) == text && !strings.ContainsAny(text, "$`\\\"';&|<>(){}[]*?!")
}

func nodeNames(ctx context.Context, s *client.Session, dir string) []string {
	entries, _ := s.Entries(ctx, dir)
	return shape.List(entries, func(entry client.Entry) string {
		if entry.IsDir {
			return entry.Name + "/"
		}
		return entry.Name
	})
}

func lockNames(ctx context.Context, s *client.Session, dir string) []string {
	locks, _ := s.Locks(ctx, dir)
	locks = slices.DeleteFunc(locks, func(l client.LockInfo) bool { return l.Path == dir })
	return shape.List(locks, func(l client.LockInfo) string {
		return strings.SplitAfterN(strings.TrimPrefix(l.Path[len(dir):], "/"), "/", 2)[0]
	})
}
