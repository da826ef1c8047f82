package state

import "chubby/internal/wire"

// permission names one of an ACL's three lists.
type permission string

const (
	mayRead  permission = "read"
	mayWrite permission = "write"
	mayAdmin permission = "admin"
)

// ACL is the one copy of an ACL that all rules with the same lists point to. Its lists never change.
type ACL struct {
	*wire.Acl
	key     string           // its encoding
	readers *wire.Principals // its read list
	users   int64            // how many rules have it, or in version 1 nodes; snapshots do not read this
}

// share returns the shared form of an ACL. A new one enters the table with its first user.
func (m *Machine) share(acl *wire.Acl) *ACL {
	key := marshal(acl)
	if shared := m.acls[string(key)]; shared != nil {
		return shared
	}
	return &ACL{Acl: acl, key: string(key), readers: &wire.Principals{Names: acl.Read}}
}

// accountACL counts one user in or out. An ACL is charged to the quota once, while it is in use.
func (m *Machine) accountACL(acl *ACL, sign int64) {
	acl.users += sign
	switch {
	case acl.users == 0:
		delete(m.acls, acl.key)
		m.storedBytes -= acl.CostBytes()
	case acl.users == 1 && sign > 0:
		m.acls[acl.key] = acl
		m.storedBytes += acl.CostBytes()
	}
}

// CostBytes returns about the memory that the ACL takes.
func (a *ACL) CostBytes() int64 {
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
func (m *Machine) MayRead(session uint64, acl *ACL) bool {
	s := m.sessions[session]
	return s != nil && s.has(mayRead, acl.Acl)
}

// ACLAt returns the ACL that governs a clean path.
func (m *Machine) ACLAt(path string) *ACL {
	if acl := m.scopeAt(path).acl; acl != nil {
		return acl
	}
	return m.find(path).acl
}

func (p permission) listIn(acl *wire.Acl) []string {
	switch p {
	case mayWrite:
		return acl.GetWrite()
	case mayAdmin:
		return acl.GetAdmin()
	}
	return acl.GetRead()
}

func (s *session) has(p permission, acl *wire.Acl) bool {
	return s.info.Admin || wire.Admits(p.listIn(acl), s.info.Principal)
}

// need checks a permission for a place.
func (s *session) need(p permission, at place) *wire.Error {
	if s.has(p, at.acl.Acl) {
		return nil
	}
	return wire.Denied(s.info.Principal, string(p), at.path)
}

func (s *session) needAdministrator() *wire.Error {
	if s.info.Admin {
		return nil
	}
	return wire.Errorf(wire.Code_PERMISSION_DENIED, "%q is not an administrator of the cell; use admin credentials, or run as root on a replica", s.info.Principal)
}

// mayWriteBelow reports whether the session may write every descendant of a directory, given that it may
// write that.
func (s *session) mayWriteBelow(dir place, version uint32, checks *writeChecks) bool {
	if version >= wire.CellVersion2 {
		return s.mayWriteRuled(dir.node, dir.rule, checks)
	}
	passed := map[*ACL]bool{}
	var check func(parent *node) bool
	check = func(parent *node) bool {
		allowed, last := true, parent.acl
		if parent.isMixed() {
			parent.dir.children.Scan(func(_ string, n *node) bool {
				if n.acl != last && !passed[n.acl] {
					allowed = s.has(mayWrite, n.acl.Acl)
					passed[n.acl] = allowed
				}
				allowed, last = allowed && check(n), n.acl
				return allowed
			})
		}
		return allowed
	}
	return check(dir.node)
}
