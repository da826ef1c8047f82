package main

import (
	"context"
	"strings"

	"github.com/spf13/cobra"

	"chubby/client"
)

func init() { register(newACLCommand) }

type aclResult struct {
	Read  []string `json:"read"`
	Write []string `json:"write"`
	Admin []string `json:"admin"`
}

func newACLCommand() *cobra.Command {
	var change client.ACL
	cmd := &cobra.Command{
		Use:     "acl PATH",
		GroupID: groupFiles,
		Short:   "Show or set who may use a node",
		Long: `Show or set who may use a node. Each flag replaces one list; the others stay.

An entry is a credential's name, user@member, user@*, *@member or *. Locking needs write.
A new node copies its parent's lists, and existing children keep their own.`,
		Example: `  chubby acl /app
  chubby acl /app --read '*' --write 'deploy,root@*'
  chubby acl /app --write ''`,
		Args:              arguments(1, 1),
		ValidArgsFunction: completePath,
	}
	cmd.RunE = onPath(func(ctx context.Context, s *client.Session, path string) error {
		if change.Read != nil || change.Write != nil || change.Admin != nil {
			return s.SetACL(ctx, path, change)
		}
		acl, err := s.ACL(ctx, path)
		if err != nil {
			return err
		}
		result := aclResult{append([]string{}, acl.Read...), append([]string{}, acl.Write...), append([]string{}, acl.Admin...)}
		return show(cmd, result, func(t *table) {
			t.row("read", strings.Join(acl.Read, ","))
			t.row("write", strings.Join(acl.Write, ","))
			t.row("admin", strings.Join(acl.Admin, ","))
		})
	})
	cmd.Flags().Func("read", "the `PRINCIPALS` who may read it, separated by commas", addPrincipals(&change.Read))
	cmd.Flags().Func("write", "the `PRINCIPALS` who may change or lock it", addPrincipals(&change.Write))
	cmd.Flags().Func("admin", "the `PRINCIPALS` who may set these lists and force its lock", addPrincipals(&change.Admin))
	return jsonFlag(cmd)
}

// addPrincipals leaves the list not nil, even if it adds nothing.
func addPrincipals(list *[]string) func(string) error {
	return func(text string) error {
		*list = append([]string{}, *list...)
		for name := range strings.SplitSeq(text, ",") {
			if name = strings.TrimSpace(name); name != "" {
				*list = append(*list, name)
			}
		}
		return nil
	}
}
