package main

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"chubby/client"
	"chubby/internal/shape"
)

func init() { register(newStatCommand) }

func newStatCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "stat PATH",
		GroupID: groupFiles,
		Short:   "Show a node's type, size and generation",
		Example: `  chubby stat /app/config
  chubby stat --json /app/config | jq .generation`,
		Args:              arguments(1, 1),
		ValidArgsFunction: completePath,
	}
	cmd.RunE = onPath(func(ctx context.Context, s *client.Session, path string) error {
		stat, err := s.Stat(ctx, path)
		if err != nil {
			return err
		}
		return show(cmd, shape.StatOf(stat), func(t *table) {
			t.row("type", nodeType(stat))
			t.row("size", stat.Size)
			t.row("generation", stat.Generation)
			t.row("instance", stat.Instance)
			t.row("acl_generation", stat.ACLGeneration)
			t.row("checksum", fmt.Sprintf("%08x", stat.Checksum))
			if !stat.Modified.IsZero() {
				t.row("modified", stat.Modified.Format(time.RFC3339))
				t.row("modified_by", stat.ModifiedBy)
			}
			if stat.Ephemeral {
				t.row("owner", stat.Owner)
			}
		})
	})
	return jsonFlag(cmd)
}

func nodeType(stat client.Stat) string {
	switch {
	case stat.IsDir:
		return "directory"
	case stat.Ephemeral:
		return "ephemeral file"
	}
	return "file"
}
