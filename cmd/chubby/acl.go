package main

import (
	"context"
	"errors"
	"strings"

	"github.com/spf13/cobra"

	"chubby/client"
	"chubby/internal/wire"
)

func init() { register(newACLCommand) }

type aclResult struct {
	Read  []string `json:"read"`
	Write []string `json:"write"`
	Admin []string `json:"admin"`
}

func newACLCommand() *cobra.Command {
	var change client.ACL
	var recursive bool
	cmd := &cobra.Command{
		Use:     "acl PATH",
		GroupID: groupFiles,
		Short:   "Show or set who may use a node",
		Long: `Show or set who may use a node. Each flag replaces one list; the others stay.

An entry is a credential's name, user@member, user@*, *@member or *, and case counts. Locking needs write.
A new node copies its parent's lists, and existing children keep their own unless you give -R.`,
		Example: `  chubby acl /app
  chubby acl /app --read '*' --write 'deploy,root@*'
  chubby acl -R /app --write ''`,
		Args:              arguments(1, 1),
		ValidArgsFunction: completePath,
	}
	cmd.RunE = onPath(func(ctx context.Context, s *client.Session, path string) error {
		for _, list := range []*[]string{&change.Read, &change.Write, &change.Admin} {
			*list = withSystemSpellings(*list, s.Principal())
		}
		switch changing := change.Read != nil || change.Write != nil || change.Admin != nil; {
		case changing && recursive:
			return setTreeACL(ctx, s, path, change)
		case changing:
			return setNodeACL(ctx, s, path, change)
		case recursive:
			return usagef("-R sets lists: give --read, --write or --admin with it")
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
	cmd.Flags().BoolVarP(&recursive, "recursive", "R", false, "set the lists of everything below it too")
	return jsonFlag(cmd)
}

func setNodeACL(ctx context.Context, s *client.Session, path string, change client.ACL) error {
	// List first, since the new lists may shut the caller out. A file gives an error, and has no children.
	children, _ := s.Entries(ctx, path)
	err := s.SetACL(ctx, path, change)
	if err == nil && len(children) > 0 {
		notef("what is already in %s keeps its own lists; add -R to change those too", path)
	}
	return err
}

// setTreeACL changes a whole subtree. It goes on past the nodes that it may not change or list, and
// reports each of those.
//
// Others may create nodes meanwhile, so each directory is changed before it is listed. A node from before
// the change is then in the listing, and a later one inherits the new lists.
func setTreeACL(ctx context.Context, s *client.Session, root string, change client.ACL) error {
	var denied []error
	var visit func(path string, isDir bool) error
	visit = func(path string, isDir bool) error {
		children, err := setAndList(ctx, s, path, isDir, change)
		if errors.Is(err, client.ErrPermissionDenied) {
			denied = append(denied, err)
		} else if err != nil {
			return err
		}
		for _, child := range children {
			if err := visit(wire.Join(path, child.Name), child.IsDir); err != nil && !errors.Is(err, client.ErrNotFound) {
				return err
			}
		}
		return nil
	}
	stat, err := s.Stat(ctx, root)
	if err == nil {
		err = visit(root, stat.IsDir)
	}
	return errors.Join(append([]error{err}, denied...)...)
}

// setAndList changes one node and returns its children: those from after the change, or from
// before it if the change shuts the caller out.
func setAndList(ctx context.Context, s *client.Session, path string, isDir bool, change client.ACL) ([]client.Entry, error) {
	if !isDir {
		return nil, s.SetACL(ctx, path, change)
	}
	before, beforeErr := s.Entries(ctx, path)
	if err := s.SetACL(ctx, path, change); err != nil {
		return before, err
	}
	after, err := s.Entries(ctx, path)
	if errors.Is(err, client.ErrPermissionDenied) {
		return before, beforeErr
	}
	return after, err
}

// addPrincipals parses a flag into a list. --read ” must empty the node's list, while nil would leave
// it as it is, so the result is never nil.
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
