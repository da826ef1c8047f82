package transfer

import (
	"context"
	"errors"
	"path"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"chubby/client"
	"chubby/internal/state"
	"chubby/internal/wire"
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

// readLists returns the lists of every node of a tree that was read at root. A node that has gone since is a conflict.
func readLists(ctx context.Context, s *client.Session, root string, t Tree) (map[string]Access, error) {
	var mu sync.Mutex
	lists := map[string]Access{}
	calls, ctx := errgroup.WithContext(ctx)
	calls.SetLimit(wire.QueryWindow)
	for name := range t {
		calls.Go(func() error {
			acl, err := s.ACL(ctx, below(root, name))
			mu.Lock()
			defer mu.Unlock()
			lists[name] = accessOf(acl.Read, acl.Write, acl.Admin)
			return err
		})
	}
	err := calls.Wait()
	if errors.Is(err, client.ErrNotFound) {
		err = wire.Errorf(wire.Code_CONFLICT, "%q is changing: %v", root, err)
	}
	return lists, err
}

// readAccess fills in the access rules of a tree that was read at root.
func (t Tree) readAccess(ctx context.Context, s *client.Session, root string) error {
	lists, err := readLists(ctx, s, root, t)
	t.takeAccess(lists)
	return err
}

// accessToSet returns the nodes of want that need a rule, if those are set in the order of Names. A rule may be
// there already, even where no node is. A source without access rules, such as a folder, sets none.
func accessToSet(ctx context.Context, s *client.Session, root string, want Tree) (map[string]Access, error) {
	if !want.exported() {
		return nil, nil
	}
	top, err := s.Rule(ctx, root)
	if err != nil {
		return nil, err
	}
	rules, err := s.Rules(ctx, root)
	if err != nil {
		return nil, err
	}
	own := map[string]client.Rule{root: top}
	for _, r := range rules {
		own[r.Path] = r
	}
	wanted, toSet := map[string]Access{}, map[string]Access{}
	for _, name := range append([]string{Top}, want.Names()...) {
		present := wanted[Parent(name)]
		if wanted[name] = present; want[name].Access != nil {
			wanted[name] = accessOf(want[name].Access.Read, want[name].Access.Write, want[name].Access.Admin)
		}
		if r, ruled := own[below(root, name)]; ruled {
			present = Access(r.ACL)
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
	rules, err := s.Rules(ctx, root)
	return len(rules) > 0, err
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
