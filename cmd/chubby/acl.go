package main

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"chubby/client"
	"chubby/internal/shape"
	"chubby/internal/wire"
)

func init() { register(newACLCommand) }

// aclFlags say what the command is to do.
type aclFlags struct {
	change                client.ACL
	recursive, clear, all bool
}

func (f *aclFlags) sets() bool {
	return f.change.Read != nil || f.change.Write != nil || f.change.Admin != nil
}

func (f *aclFlags) check(cmd *cobra.Command, args []string) error {
	switch {
	case f.all && (f.sets() || f.clear || f.recursive):
		return errors.New("--all only shows the rules: give it none of --read, --write, --admin, --clear and -R")
	case f.all:
		return arguments(0, 1)(cmd, args)
	case f.clear && f.sets():
		return errors.New("--clear takes the whole rule away: give it none of --read, --write and --admin")
	case f.recursive && !f.sets() && !f.clear:
		return errors.New("-R changes rules: give --read, --write, --admin or --clear with it, or see the rules with --all")
	}
	return arguments(1, 1)(cmd, args)
}

func newACLCommand() *cobra.Command {
	var f aclFlags
	cmd := &cobra.Command{
		Use:     "acl PATH",
		GroupID: groupFiles,
		Short:   "Show or set who may use a path",
		Long: `Show or set who may use a path. Each flag replaces one list; the others stay.

The three lists are the path's rule. It governs the files and locks at and below the path, whether or not they
exist yet, apart from those under a rule of their own. It stays until you clear it.
An entry is a credential's name, user@member, user@*, *@member or *, and case counts. Locking needs write.
An entry that names no member gets a warning, and for an administrator so does one that names no credentials.`,
		Example: `  chubby acl /app
  chubby acl /app --read '*' --write deploy
  chubby acl /app/old --clear
  chubby acl --all`,
		Args:              f.check,
		ValidArgsFunction: completePath,
	}
	cmd.RunE = onPath(func(ctx context.Context, s *client.Session, path string) error {
		for _, list := range []*[]string{&f.change.Read, &f.change.Write, &f.change.Admin} {
			*list = withSystemSpellings(*list, s.Principal())
		}
		switch {
		case f.all:
			return showRules(ctx, cmd, s, path)
		case f.sets() || f.clear:
			err := f.changeRules(ctx, s, path)
			if err == nil {
				noteStrangers(ctx, s, f.change)
			}
			return err
		}
		return showRule(ctx, cmd, s, path)
	})
	cmd.Flags().Func("read", "the `PRINCIPALS` who may read it, separated by commas", addPrincipals(&f.change.Read))
	cmd.Flags().Func("write", "the `PRINCIPALS` who may change or lock it", addPrincipals(&f.change.Write))
	cmd.Flags().Func("admin", "the `PRINCIPALS` who may set these lists and force its lock", addPrincipals(&f.change.Admin))
	cmd.Flags().BoolVar(&f.clear, "clear", false, "take the path's rule away, so that the one above it governs")
	cmd.Flags().BoolVar(&f.all, "all", false, "show every rule, or those at and below PATH")
	cmd.Flags().BoolVarP(&f.recursive, "recursive", "R", false, "do the same to the rules below it")
	return jsonFlag(cmd)
}

// hasNoRules reports whether a call that asked for rules has met a cell of version 1. Its path must be clean.
func hasNoRules(err error) bool { return errors.Is(err, client.ErrInvalidArgument) }

func showRule(ctx context.Context, cmd *cobra.Command, s *client.Session, path string) error {
	rule, err := s.Rule(ctx, path)
	if hasNoRules(err) {
		rule.ACL, err = s.ACL(ctx, path)
	}
	if err != nil {
		return err
	}
	return show(cmd, shape.RuleOf(rule), func(t *table) {
		t.row("read", strings.Join(rule.Read, ","))
		t.row("write", strings.Join(rule.Write, ","))
		t.row("admin", strings.Join(rule.Admin, ","))
		if rule.Path != "" {
			t.row("rule", rule.Path)
		}
	})
}

func showRules(ctx context.Context, cmd *cobra.Command, s *client.Session, path string) error {
	rules, err := s.Rules(ctx, path)
	if err != nil {
		return err
	}
	return show(cmd, shape.List(rules, shape.RuleOf), func(t *table) {
		t.heading("PATH", "READ", "WRITE", "ADMIN")
		for _, r := range rules {
			if r.Hidden {
				t.row(r.Path, "?", "?", "?")
			} else {
				t.row(r.Path, strings.Join(r.Read, ","), strings.Join(r.Write, ","), strings.Join(r.Admin, ","))
			}
		}
	})
}

// changeRules sets or clears a path's rule, and with -R those below it. It goes on past the ones that it may not
// change, and reports each of those.
func (f *aclFlags) changeRules(ctx context.Context, s *client.Session, path string) error {
	// Look first, since the new lists may shut the caller out.
	rules, err := s.Rules(ctx, path)
	switch {
	case hasNoRules(err) && f.sets() && f.recursive:
		return setTreeACL(ctx, s, path, f.change)
	case hasNoRules(err) && f.sets():
		return setNodeACL(ctx, s, path, f.change)
	case err != nil:
		return err
	}
	_, statErr := s.Stat(ctx, path)
	below := slices.DeleteFunc(slices.Clone(rules), func(r client.Rule) bool { return r.Path == path })
	if f.recursive {
		err = f.changeEach(ctx, s, below)
	}
	if !f.clear || !f.recursive || path != "/" { // the root keeps its rule
		err = errors.Join(err, f.changeOne(ctx, s, path))
	}
	switch {
	case err != nil:
	case f.clear && len(below) == len(rules) && !f.recursive:
		notef("%s had no rule of its own", path)
	case f.sets() && errors.Is(statErr, client.ErrNotFound):
		notef("nothing is at %s yet; the rule governs its lock, and whatever is made there", path)
	}
	if err == nil && !f.recursive && len(below) > 0 {
		notef("this leaves %s below %s as before, such as that of %s; see them with --all, or add -R", count(len(below), "rule"), path, below[0].Path)
	}
	return err
}

func (f *aclFlags) changeOne(ctx context.Context, s *client.Session, path string) error {
	if f.clear {
		return s.ClearACL(ctx, path)
	}
	return s.SetACL(ctx, path, f.change)
}

func (f *aclFlags) changeEach(ctx context.Context, s *client.Session, rules []client.Rule) error {
	denied := make([]error, len(rules))
	calls, ctx := errgroup.WithContext(ctx)
	calls.SetLimit(wire.QueryWindow)
	for i, r := range rules {
		calls.Go(func() error {
			err := f.changeOne(ctx, s, r.Path)
			if errors.Is(err, client.ErrPermissionDenied) {
				denied[i], err = err, nil
			}
			return err
		})
	}
	if err := calls.Wait(); err != nil {
		return err
	}
	return errors.Join(denied...)
}

// addPrincipals parses a flag into a list. --read ” must empty the list, while nil would leave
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
