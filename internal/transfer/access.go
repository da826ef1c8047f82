package transfer

import (
	"context"
	"path"
	"slices"

	"chubby/client"
	"chubby/internal/state"
)

// Access is who may use a node, and those below it that have no Access of their own. Only this file knows how
// the cell keeps that.
type Access struct {
	Read  []string `json:"read"`
	Write []string `json:"write"`
	Admin []string `json:"admin"`
}

func (a Access) same(b Access) bool {
	return slices.Equal(a.Read, b.Read) && slices.Equal(a.Write, b.Write) && slices.Equal(a.Admin, b.Admin)
}

// accessOf copies the lists so that none is nil, which to the cell would mean "leave it as it is".
func accessOf(read, write, admin []string) Access {
	return Access{append([]string{}, read...), append([]string{}, write...), append([]string{}, admin...)}
}

// takeAccess is given the lists of every node, and records those of Top and those that differ from their parent's.
func (t Tree) takeAccess(lists map[string]Access) {
	for name, n := range t {
		if own := lists[name]; name == Top || !own.same(lists[Parent(name)]) {
			n.Access = &own
			t[name] = n
		}
	}
}

func (t Tree) takeSavedAccess(machine *state.Machine, root string) {
	lists := map[string]Access{}
	for name := range t {
		acl := machine.ACLAt(below(root, name))
		lists[name] = accessOf(acl.Read, acl.Write, acl.Admin)
	}
	t.takeAccess(lists)
}

// rules has the lists that govern a directory of the cell, under its path, and those that are set for paths below it.
type rules map[string]Access

func readRules(ctx context.Context, s *client.Session, root string) (rules, error) {
	top, err := s.Rule(ctx, root)
	if err != nil {
		return nil, err
	}
	set, err := s.Rules(ctx, root)
	all := rules{root: accessOf(top.Read, top.Write, top.Admin)}
	for _, r := range set {
		all[r.Path] = accessOf(r.Read, r.Write, r.Admin)
	}
	return all, err
}

// takeRules fills in the access rules of a tree that was read at root.
func (t Tree) takeRules(all rules, root string) {
	lists := map[string]Access{Top: all[root]}
	for _, name := range t.Names() {
		own, ruled := all[below(root, name)]
		if lists[name] = own; !ruled {
			lists[name] = lists[Parent(name)]
		}
	}
	t.takeAccess(lists)
}

// accessToSet returns the nodes of want that need a rule, if those are set in the order of Names. A rule may be
// there already, even where no node is. A source without access rules, such as a folder, sets none.
func accessToSet(ctx context.Context, s *client.Session, root string, want Tree) (map[string]Access, error) {
	if !want.exported() {
		return nil, nil
	}
	all, err := readRules(ctx, s, root)
	if err != nil {
		return nil, err
	}
	wanted, toSet := map[string]Access{}, map[string]Access{}
	for _, name := range append([]string{Top}, want.Names()...) {
		present := wanted[Parent(name)]
		if wanted[name] = present; want[name].Access != nil {
			wanted[name] = accessOf(want[name].Access.Read, want[name].Access.Write, want[name].Access.Admin)
		}
		if own, ruled := all[below(root, name)]; ruled {
			present = own
		}
		if !present.same(wanted[name]) {
			toSet[name] = wanted[name]
		}
	}
	return toSet, nil
}

func (a Access) set(txn *client.Txn, path string) { txn.SetACL(path, client.ACL(a)) }

// HasRules reports whether a rule is set at or under root.
func HasRules(ctx context.Context, s *client.Session, root string) (bool, error) {
	set, err := s.Rules(ctx, root)
	return len(set) > 0, err
}

// hasSavedRules is HasRules for a tree from a backup. It passes over a rule that says what the one above it does.
func (t Tree) hasSavedRules(machine *state.Machine, root string) bool {
	above := machine.ACLAt(path.Dir(root))
	for name, n := range t {
		if n.Access != nil && (name != Top || !n.Access.same(accessOf(above.Read, above.Write, above.Admin))) {
			return true
		}
	}
	return false
}
