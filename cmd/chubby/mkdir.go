package main

import (
	"context"

	"github.com/spf13/cobra"

	"chubby/client"
)

func init() { register(newMkdirCommand) }

func newMkdirCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:               "mkdir PATH",
		GroupID:           groupFiles,
		Short:             "Make a directory and its parents",
		Example:           "  chubby mkdir -p /app/workers",
		Args:              arguments(1, 1),
		ValidArgsFunction: completePath,
		RunE: onPath(func(ctx context.Context, s *client.Session, path string) error {
			return s.Mkdir(ctx, path)
		}),
	}
	cmd.Flags().BoolP("parents", "p", false, "changes nothing: parents are always made, and the directory may exist")
	return cmd
}
