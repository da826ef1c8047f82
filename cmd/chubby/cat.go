package main

import (
	"context"
	"os"

	"github.com/spf13/cobra"

	"chubby/client"
)

func init() { register(newCatCommand) }

func newCatCommand() *cobra.Command {
	return &cobra.Command{
		Use:               "cat PATH",
		GroupID:           groupFiles,
		Short:             "Print a file's exact bytes",
		Example:           "  chubby cat /app/config > config.toml",
		Args:              arguments(1, 1),
		ValidArgsFunction: completePath,
		RunE: onPath(func(ctx context.Context, s *client.Session, path string) error {
			data, _, err := s.Read(ctx, path)
			if err == nil {
				_, err = os.Stdout.Write(data)
			}
			return err
		}),
	}
}
