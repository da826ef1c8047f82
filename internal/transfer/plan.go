package transfer

import (
	"slices"
	"strings"
)

// The kinds of Change.
const (
	Create    = "create"
	Update    = "update"
	Delete    = "delete"
	SetAccess = "access"
)

// Change is one difference between a directory of the cell and what it is to be.
type Change struct {
	Kind  string `json:"kind"`
	Path  string `json:"path"`
	IsDir bool   `json:"is_dir"`

	Name string `json:"-"` // in the trees
}

// Compare lists what turns the directory at root into want: the deletions, and then the rest. Either part has
// parents first. A missing directory is nil.
//
// What is Ignored is deleted only for an export, since no other source could have it. An ephemeral file never is, nor a
// directory that holds something which stays.
func Compare(root string, have, want Tree) []Change {
	spared := map[string]bool{}
	for name, n := range have {
		for spare := n.Ephemeral || !want.exported() && Ignored(name); spare && !spared[name]; name = Parent(name) {
			spared[name] = true
		}
	}
	changes := []Change{}
	add := func(kind, name string, n Node) {
		changes = append(changes, Change{kind, below(root, name), n.Dir, name})
	}
	if have == nil {
		add(Create, Top, want[Top])
		have = New()
	}
	for _, name := range have.Names() {
		if n, wanted := want[name]; (!wanted || n.Dir != have[name].Dir) && !spared[name] {
			add(Delete, name, have[name])
		}
	}
	for _, name := range want.Names() {
		if old, exists := have[name]; !exists || old.Dir != want[name].Dir {
			add(Create, name, want[name])
		} else if !old.Same(want[name]) {
			add(Update, name, old)
		}
	}
	return changes
}

// withAccess adds the changes of access. A node's lists are set straight after it is made, so that what is then made
// in it inherits them.
func withAccess(changes []Change, root string, want Tree, access map[string]Access) []Change {
	for name := range access {
		changes = append(changes, Change{SetAccess, below(root, name), want[name].Dir, name})
	}
	slices.SortStableFunc(changes, func(a, b Change) int { return strings.Compare(a.Name, b.Name) })
	return changes
}
