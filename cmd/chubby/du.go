package main

import (
	"context"

	"github.com/spf13/cobra"

	"chubby/client"
	"chubby/internal/shape"
)

func init() { register(newDuCommand) }

type usageResult struct {
	Path  string `json:"path"`
	Nodes uint64 `json:"nodes"`
	Bytes uint64 `json:"bytes"`
	Quota uint64 `json:"quota,omitzero"`
}

func newDuCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "du [PATH]",
		GroupID: groupFiles,
		Short:   "Show how much each directory holds",
		Long: `Show how much each directory in PATH holds, and last the total for PATH.

Sizes are those that quotas count: names and contents, with 128 bytes more for a file and 256 for a directory.
Directories that you may not read are left out, but are part of the total.`,
		Example: `  chubby du
  chubby du /teams --json | jq 'sort_by(.bytes)'`,
		Args:              arguments(0, 1),
		ValidArgsFunction: completePath,
	}
	cmd.RunE = onPath(func(ctx context.Context, s *client.Session, path string) error {
		if _, err := s.Stat(ctx, path); err != nil {
			return err
		}
		below, err := s.UsageBelow(ctx, path)
		if err != nil {
			return err
		}
		total, err := s.Usage(ctx, path)
		if err != nil {
			return err
		}
		return showUsages(cmd, append(below, total[0]))
	})
	return jsonFlag(cmd)
}

func showUsages(cmd *cobra.Command, usages []client.Usage) error {
	return show(cmd, shape.List(usages, func(u client.Usage) usageResult { return usageResult(u) }), func(t *table) {
		t.heading("SIZE", "QUOTA", "NODES", "PATH")
		for _, u := range usages {
			quota := ""
			if u.Quota != 0 {
				quota = byteSize(u.Quota)
			}
			t.row(byteSize(u.Bytes), quota, u.Nodes, u.Path)
		}
	})
}
