package client

import (
	"context"

	"chubby/internal/wire"
)

// ACL lists who may read a path, write or lock it, and change these lists. An entry is a
// credential's name, user@member, user@*, *@member or *.
type ACL struct {
	Read, Write, Admin []string
}

// ACL returns the access lists that govern a node. Rule also does so for a path that has none.
func (s *Session) ACL(ctx context.Context, path string) (ACL, error) {
	answer, err := s.query(ctx, &wire.Query{Kind: wire.Query_ACL, Path: path})
	acl := answer.GetAcl()
	return ACL{acl.GetRead(), acl.GetWrite(), acl.GetAdmin()}, err
}

// SetACL gives a path a rule, which governs it and all below it that has no rule of its own, whether or not nodes are
// there. A list that is nil stays as it has been for that path.
//
// In a cell of version 1 it changes the lists of one node, which must exist.
func (s *Session) SetACL(ctx context.Context, path string, acl ACL) error {
	_, err := s.edit(ctx, aclStep(path, acl), "")
	return err
}

func aclStep(path string, acl ACL) *wire.Step {
	change := &wire.AclChange{Read: principals(acl.Read), Write: principals(acl.Write), Admin: principals(acl.Admin)}
	return &wire.Step{Kind: wire.Step_SET_ACL, Path: path, Acl: change}
}

func principals(names []string) *wire.Principals {
	if names == nil {
		return nil
	}
	return &wire.Principals{Names: names}
}

// ClearACL takes away a path's own rule, so that the one above it governs. It is no error if there is none.
func (s *Session) ClearACL(ctx context.Context, path string) error {
	_, err := s.edit(ctx, &wire.Step{Kind: wire.Step_CLEAR_ACL, Path: path}, "")
	return err
}

// Rule is the access lists that have been set for a path.
type Rule struct {
	Path string
	ACL
	Hidden bool // the principal may not see the lists
}

func ruleOf(r *wire.Rule) Rule {
	acl := r.GetAcl()
	return Rule{r.GetPath(), ACL{acl.GetRead(), acl.GetWrite(), acl.GetAdmin()}, acl == nil}
}

// Rule returns the rule that governs a path: its own, or else the nearest above it.
func (s *Session) Rule(ctx context.Context, path string) (Rule, error) {
	answer, err := s.query(ctx, &wire.Query{Kind: wire.Query_RULES, Path: path})
	if err != nil {
		return Rule{}, err
	}
	return ruleOf(lastOf(answer.Rules)), nil
}

// Rules returns the rules at and under a path, each before those below it. A rule under which the principal may
// neither read nor set lists is Hidden, or left out if it may not read the path's parent either.
func (s *Session) Rules(ctx context.Context, path string) (rules []Rule, err error) {
	pages, err := s.pages(ctx, func(last *wire.Answer) *wire.Query {
		return &wire.Query{Kind: wire.Query_RULES, Path: path, Recursive: true, After: lastOf(last.GetRules()).GetPath()}
	})
	for _, page := range pages {
		for _, r := range page.Rules {
			rules = append(rules, ruleOf(r))
		}
	}
	return rules, err
}
