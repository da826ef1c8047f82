package main

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"chubby/client"
	"chubby/internal/wire"
)

func init() { register(newCheckCommand) }

func newCheckCommand() *cobra.Command {
	var options client.CheckOptions
	cmd := &cobra.Command{
		Use:     "check SEQUENCER",
		GroupID: groupLocks,
		Short:   "Print a hold's token if it still stands, and otherwise exit 1",
		Long: `Print a hold's token if it still stands, and otherwise exit 1.

Name the lock that you rely on with --path, and add --exclusive unless a shared hold will do.
Without them, a hold on any lock passes.`,
		Example: `  chubby check --path /site/publish --exclusive "$CHUBBY_SEQUENCER" && ./publish.sh
  chubby check --path /restarts "$sequencer"`,
		Args: arguments(1, 1),
		RunE: func(_ *cobra.Command, args []string) error {
			if _, err := wire.ParseSequencer(args[0]); err != nil {
				return err
			}
			return withSession(func(ctx context.Context, s *client.Session) error {
				token, err := s.Check(ctx, args[0], options)
				if err == nil {
					_, err = fmt.Println(token)
				}
				return err
			})
		},
	}
	cmd.Flags().Func("path", "the hold must be on this `PATH`", setNotEmpty(&options.Path))
	cmd.Flags().BoolVarP(&options.Exclusive, "exclusive", "x", false, "the hold must be exclusive")
	return cmd
}
