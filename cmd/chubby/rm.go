package main

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"chubby/client"
)

func init() { register(newRmCommand) }

func newRmCommand() *cobra.Command {
	var options client.DeleteOptions
	var mayBeMissing bool
	cmd := &cobra.Command{
		Use:     "rm PATH",
		GroupID: groupFiles,
		Short:   "Delete a file or a directory",
		Example: `  chubby rm /app/mode
  chubby rm -rf /app`,
		Args:              arguments(1, 1),
		ValidArgsFunction: completePath,
		RunE: onPath(func(ctx context.Context, s *client.Session, path string) error {
			err := s.Delete(ctx, path, options)
			if mayBeMissing && errors.Is(err, client.ErrNotFound) {
				return nil
			}
			return err
		}),
	}
	cmd.Flags().BoolVarP(&options.Recursive, "recursive", "r", false, "delete everything below it too")
	cmd.Flags().BoolVarP(&mayBeMissing, "force", "f", false, "succeed if it is missing")
	conditionFlags(cmd, &options.IfGeneration, &options.Sequencer)
	return cmd
}
