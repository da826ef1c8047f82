package client

import (
	"context"

	"chubby/internal/wire"
)

// ACL lists who may read a node, write or lock it, and change these lists. An entry is a
// credential's name, user@member, user@*, *@member or *.
type ACL struct {
	Read, Write, Admin []string
}

// ACL returns a node's access lists.
func (s *Session) ACL(ctx context.Context, path string) (ACL, error) {
	answer, err := s.query(ctx, &wire.Query{Kind: wire.Query_ACL, Path: path})
	acl := answer.GetAcl()
	return ACL{acl.GetRead(), acl.GetWrite(), acl.GetAdmin()}, err
}

// SetACL replaces a node's access lists, except those that are nil. Its children keep their own.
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
