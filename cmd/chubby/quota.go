package main

import (
	"context"
	"strings"

	"github.com/spf13/cobra"

	"chubby/client"
	"chubby/daemon/config"
)

func init() { register(newQuotaCommand) }

func newQuotaCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "quota PATH [SIZE]",
		GroupID: groupFiles,
		Short:   "Show or limit what may be stored under a path",
		Long: `Show or limit what may be stored at and under a path. Without SIZE, show the path and every quota above it.

At its quota, a subtree cannot grow; deletes, shrinking writes and locks still work. The SIZE none lifts the limit.
Setting a quota needs admin permission for the path's parent, so a team cannot lift its own.`,
		Example: `  chubby quota /teams/pay 100MiB
  chubby quota /teams/pay
  chubby quota /teams/pay none`,
		Args:              arguments(1, 2),
		ValidArgsFunction: completePath,
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if len(args) == 1 {
			return onPath(func(ctx context.Context, s *client.Session, path string) error {
				usages, err := s.Usage(ctx, path)
				if err != nil {
					return err
				}
				return showUsages(cmd, usages)
			})(cmd, args)
		}
		var size config.Size
		if text := strings.TrimSpace(args[1]); !strings.EqualFold(text, "none") {
			if err := size.Set(text); err != nil || size == 0 { // which could mean no limit, or no files
				return usagef("bad size %q: give one such as 100MiB, or none to lift the limit", args[1])
			}
		}
		return onPath(func(ctx context.Context, s *client.Session, path string) error {
			return setQuota(ctx, s, path, uint64(size))
		})(cmd, args)
	}
	return jsonFlag(cmd)
}

func setQuota(ctx context.Context, s *client.Session, path string, bytes uint64) error {
	if err := s.SetQuota(ctx, path, bytes); err != nil {
		return err
	}
	// The quota is set, also if the caller may not look inside.
	if usages, err := s.Usage(ctx, path); err == nil && bytes != 0 && usages[0].Bytes > bytes {
		notef("%s has %s already, so it cannot grow until files are deleted", path, byteSize(usages[0].Bytes))
	}
	return nil
}
