package main

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"chubby/client"
)

func init() { register(newMkdirCommand) }

func newMkdirCommand() *cobra.Command {
	var mayExist bool
	cmd := &cobra.Command{
		Use:               "mkdir PATH",
		GroupID:           groupFiles,
		Short:             "Make a directory and its parents",
		Example:           "  chubby mkdir -p /app/workers",
		Args:              arguments(1, 1),
		ValidArgsFunction: completePath,
		RunE: onPath(func(ctx context.Context, s *client.Session, path string) error {
			err := s.Mkdir(ctx, path)
			if mayExist && errors.Is(err, client.ErrAlreadyExists) {
				if stat, _ := s.Stat(ctx, path); stat.IsDir {
					return nil
				}
			}
			return err
		}),
	}
	cmd.Flags().BoolVarP(&mayExist, "parents", "p", false, "succeed if the directory exists")
	return cmd
}
