package state

import (
	"slices"
	"strings"

	"chubby/internal/wire"
)

// permission names one of a node's three lists.
type permission string

const (
	mayRead  permission = "read"
	mayWrite permission = "write"
	mayAdmin permission = "admin"
)

// sharedACL is the one copy of an ACL that all nodes with the same lists point to.
type sharedACL struct {
	*wire.Acl
	key   string // its encoding
	nodes int64  // how many use it; snapshots do not read this
}

// share returns the shared form of an ACL. A new one enters the table with its first node.
func (m *Machine) share(acl *wire.Acl) *sharedACL {
	key := marshal(acl)
	if shared := m.acls[string(key)]; shared != nil {
		return shared
	}
	return &sharedACL{Acl: acl, key: string(key)}
}

// accountACL counts one node in or out. An ACL is charged to the quota once, while it is in use.
func (m *Machine) accountACL(acl *sharedACL, sign int64) {
	acl.nodes += sign
	switch {
	case acl.nodes == 0:
		delete(m.acls, acl.key)
		m.storedBytes -= acl.costBytes()
	case acl.nodes == 1 && sign > 0:
		m.acls[acl.key] = acl
		m.storedBytes += acl.costBytes()
	}
}

func (a *sharedACL) costBytes() int64 {
	const overheadBytes, entryBytes = 192, 16
	return int64(overheadBytes + 2*len(a.key) + entryBytes*(len(a.Read)+len(a.Write)+len(a.Admin)))
}

func changedACL(old *wire.Acl, change *wire.AclChange) *wire.Acl {
	pick := func(list *wire.Principals, old []string) []string {
		if list == nil {
			return old
		}
		return list.Names
	}
	return &wire.Acl{
		Read:  pick(change.GetRead(), old.Read),
		Write: pick(change.GetWrite(), old.Write),
		Admin: pick(change.GetAdmin(), old.Admin),
	}
}

// MayRead reports whether a session exists and may read what the ACL protects.
func (m *Machine) MayRead(session uint64, acl *wire.Acl) bool {
	s := m.sessions[session]
	return s != nil && s.has(mayRead, acl)
}

func (s *session) has(p permission, acl *wire.Acl) bool {
	list := acl.GetRead()
	switch p {
	case mayWrite:
		list = acl.GetWrite()
	case mayAdmin:
		list = acl.GetAdmin()
	}
	return s.info.Admin || slices.ContainsFunc(list, func(pattern string) bool { return matches(pattern, s.info.Principal) })
}

// need checks a permission for path against its nearest node. The error does not say which node
// that is, since that would tell what exists.
func (s *session) need(p permission, path string, nearest *node) *wire.Error {
	if s.has(p, nearest.acl.Acl) {
		return nil
	}
	return wire.Errorf(wire.Code_PERMISSION_DENIED, "%q has no %s permission for %q; ask an administrator to add it to the %s list", s.info.Principal, p, path, p)
}

func (s *session) needAdministrator() *wire.Error {
	if s.info.Admin {
		return nil
	}
	return wire.Errorf(wire.Code_PERMISSION_DENIED, "%q is not an administrator of the cell; use admin credentials, or run as root on a replica", s.info.Principal)
}

// mayWriteBelow reports whether the session may write every descendant of dir, given that it may
// write dir.
func (s *session) mayWriteBelow(dir *node) bool {
	allowed, passed := true, dir.acl
	dir.dir.children.Scan(func(_ string, n *node) bool {
		allowed = (n.acl == passed || s.has(mayWrite, n.acl.Acl)) && (n.dir == nil || s.mayWriteBelow(n))
		passed = n.acl
		return allowed
	})
	return allowed
}

func matches(pattern, principal string) bool {
	if pattern == "*" || pattern == principal {
		return true
	}
	// A user's name may contain @, and a member's cannot.
	i, j := strings.LastIndexByte(pattern, '@'), strings.LastIndexByte(principal, '@')
	return i >= 0 && j >= 0 &&
		(pattern[:i] == "*" || pattern[:i] == principal[:j]) &&
		(pattern[i+1:] == "*" || pattern[i+1:] == principal[j+1:])
}
