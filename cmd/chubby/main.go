// Chubby runs the members of a cell, and uses a cell from the shell.
package main

import (
	"context"
	"os"

	"github.com/spf13/cobra"
)

// The sections of the help.
const (
	groupLocks    = "locks"
	groupFiles    = "files"
	groupCell     = "cell"
	groupRun      = "run"
	groupGateways = "gateways"
)

// subcommands makes the top-level commands. Each file adds its own with register.
var subcommands []func() *cobra.Command

func register(constructor func() *cobra.Command) {
	subcommands = append(subcommands, constructor)
}

func main() {
	cobra.MousetrapHelpText = "" // or else, started from a Windows shortcut, it would exit 1 and do nothing
	os.Exit(execute(newRoot(), os.Args[1:]))
}

func newRoot() *cobra.Command {
	root := &cobra.Command{
		Use:   "chubby",
		Short: "Locks and small files, shared by many hosts",
		Long: `Chubby keeps locks and small files in a replicated cell.

Exit codes: 0 yes; 1 no (busy, missing, conflict, stale); 64 bad usage or past a limit;
69 cell unreachable; 75 lock lost or outcome unknown; 77 not permitted.
Durations are 500ms, 12s, 1h, 7d, or a bare number of seconds.`,
		Example: `  chubby dev &
  chubby put /app/config 'workers = 4'
  chubby lock /jobs/report ./report.sh`,
		Version:                    version,
		SilenceErrors:              true,
		SilenceUsage:               true,
		DisableAutoGenTag:          true,
		SuggestionsMinimumDistance: 2,
	}
	root.AddGroup(
		&cobra.Group{ID: groupLocks, Title: "Locks:"},
		&cobra.Group{ID: groupFiles, Title: "Files:"},
		&cobra.Group{ID: groupGateways, Title: "Gateways for other programs:"},
		&cobra.Group{ID: groupCell, Title: "Looking after a cell:"},
		&cobra.Group{ID: groupRun, Title: "Running members:"},
	)
	root.SetVersionTemplate("chubby {{.Version}}\n")
	addCellFlags(root)
	for _, constructor := range subcommands {
		root.AddCommand(constructor())
	}
	return root
}

// execute runs one command line and returns its exit code.
// Whatever fails before a command's RunE starts is bad usage.
func execute(root *cobra.Command, args []string) int {
	started := false
	visit(root, func(cmd *cobra.Command) {
		refuseRepeats(cmd)
		run := cmd.RunE
		if !cmd.Runnable() {
			cmd.Args, run = cobra.ArbitraryArgs, needSubcommand
		}
		cmd.RunE = func(cmd *cobra.Command, args []string) error {
			started = true
			return run(cmd, args)
		}
	})
	root.SetArgs(args)
	cmd, err := root.ExecuteContextC(context.Background())
	if err != nil && !started {
		err = usagef("%v; see '%s --help'", err, cmd.CommandPath())
	}
	return report(err)
}

func visit(cmd *cobra.Command, f func(*cobra.Command)) {
	f(cmd)
	for _, sub := range cmd.Commands() {
		visit(sub, f)
	}
}

// needSubcommand runs in place of a command that only groups others.
func needSubcommand(cmd *cobra.Command, args []string) error {
	if len(args) == 0 {
		cmd.SetOut(os.Stderr)
		cmd.HelpFunc()(cmd, nil)
		return exitStatus(exitUsage)
	}
	if similar := cmd.SuggestionsFor(args[0]); len(similar) > 0 {
		return usagef("unknown command %q; did you mean '%s %s'?", args[0], cmd.CommandPath(), similar[0])
	}
	return usagef("unknown command %q; see '%s --help'", args[0], cmd.CommandPath())
}
