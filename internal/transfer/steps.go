package transfer

import (
	"slices"

	"chubby/client"
	"chubby/internal/wire"
)

// What a transaction's encoding takes beyond the texts: for a step, and for each name in an access list.
const (
	stepOverhead      = 32
	principalOverhead = 3
)

// size is how much of a transaction's limits some steps use.
type size struct{ steps, bytes, nodes int }

func (s size) plus(other size) size {
	return size{s.steps + other.steps, s.bytes + other.bytes, s.nodes + other.nodes}
}

// fits leaves room for the check of the revision.
func (s size) fits() bool {
	return s.steps < wire.MaxEditSteps && s.bytes <= wire.MaxEditBytes-wire.MaxPathBytes-stepOverhead && s.nodes <= wire.MaxEditNodes
}

// step is a Change that takes a step of a transaction. Others come about as part of one.
type step struct {
	Change
	size   size
	data   []byte
	access Access
}

func (s step) addTo(txn *client.Txn) {
	switch {
	case s.Kind == Delete:
		txn.Delete(s.Path, true, nil)
	case s.Kind == SetAccess:
		s.access.set(txn, s.Path)
	case s.IsDir:
		txn.Mkdir(s.Path)
	default:
		txn.Write(s.Path, s.data, nil)
	}
}

// stepsOf leaves out the deletion of what goes with its directory, and the making of a directory that a child's makes.
func stepsOf(changes []Change, want Tree, access map[string]Access) (steps []step, total size) {
	deleted, madeByChild, unmade := map[string]bool{}, map[string]bool{}, map[string]bool{}
	for _, c := range changes {
		if c.Kind == Create && c.Name != Top {
			madeByChild[Parent(c.Name)] = true
		}
	}
	for _, c := range changes {
		s := step{Change: c, size: size{steps: 1, bytes: len(c.Path) + stepOverhead}}
		_, getsAccess := access[c.Name]
		switch c.Kind {
		case Delete:
			inDeleted := deleted[Parent(c.Name)]
			if deleted[c.Name] = true; inDeleted {
				continue
			}
		case SetAccess:
			s.access = access[c.Name]
			for _, principal := range slices.Concat(s.access.Read, s.access.Write, s.access.Admin) {
				s.size.bytes += len(principal) + principalOverhead
			}
		default:
			if unmade[c.Name] = c.Kind == Create; madeByChild[c.Name] && !getsAccess {
				continue
			}
			for name := c.Name; unmade[name]; name = Parent(name) {
				unmade[name] = false
				s.size.nodes++
			}
			s.data = want[c.Name].Data
			s.size.bytes += len(s.data)
		}
		steps, total = append(steps, s), total.plus(s.size)
	}
	return steps, total
}

// split divides steps into transactions. The rules come first, so that no file is ever there without its own. Among
// them the deeper come first, or a directory could be opened to readers before a secret in it is closed to them.
func split(steps []step) (parts [][]step) {
	var rules, others []step
	for _, s := range steps {
		if s.Kind == SetAccess {
			rules = append(rules, s)
		} else {
			others = append(others, s)
		}
	}
	slices.Reverse(rules)
	var used size
	for _, s := range append(rules, others...) {
		if used = used.plus(s.size); parts == nil || !used.fits() {
			parts, used = append(parts, nil), s.size
		}
		parts[len(parts)-1] = append(parts[len(parts)-1], s)
	}
	return parts
}
