package transfer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"chubby/client"
	"chubby/internal/wire"
)

// maxTries bounds how often work starts again because others have changed the directory meanwhile.
const maxTries = 10

// FromCell converts what the client has read. The result is nil if the directory is missing.
func FromCell(read *client.Tree) (Tree, error) {
	top, exists := read.Get(read.Path)
	if !exists {
		return nil, nil
	} else if !top.Stat.IsDir {
		return nil, wire.Errorf(wire.Code_INVALID_ARGUMENT, "%q is a file; name a directory", read.Path)
	}
	t := make(Tree, read.Len())
	for n := range read.All() {
		t[strings.TrimPrefix(n.Path[len(read.Path):], "/")] = Node{Dir: n.Stat.IsDir, Data: n.Data, Ephemeral: n.Stat.Ephemeral}
	}
	return t, nil
}

// Read returns the directory at root as of one instant, and its revision. A missing one is nil, at revision 0.
// It refuses one that it can read only in part, since a copy or a comparison would pass for complete.
func Read(ctx context.Context, s *client.Session, root string) (Tree, uint64, error) {
	read, err := s.ReadTree(ctx, root)
	if errors.Is(err, client.ErrNotFound) {
		return nil, 0, nil
	} else if err != nil {
		return nil, 0, err
	} else if read.Partial {
		return nil, 0, wire.Errorf(wire.Code_PERMISSION_DENIED, "%q may not read all that is under %q; 'chubby ls -lR' shows what", s.Principal(), root)
	}
	t, err := FromCell(read)
	return t, read.Revision, err
}

// ReadLasting is Read for a directory that must exist. It leaves out ephemeral files.
func ReadLasting(ctx context.Context, s *client.Session, root string) (Tree, uint64, error) {
	t, revision, err := Read(ctx, s, root)
	if t == nil {
		return nil, 0, cmp.Or[error](err, wire.Errorf(wire.Code_NOT_FOUND, "%q does not exist", root))
	}
	return t.Lasting(), revision, nil
}

// ReadWithAccess is ReadLasting with the access rules. Those come apart from the files, so it reads them before and
// after. Otherwise a secret that was replaced and then opened to all could be copied with the open rule.
func ReadWithAccess(ctx context.Context, s *client.Session, root string) (Tree, error) {
	before, err := readRules(ctx, s, root)
	if err != nil {
		return nil, err
	}
	for range maxTries {
		t, _, err := ReadLasting(ctx, s, root)
		if err != nil {
			return nil, err
		}
		after, err := readRules(ctx, s, root)
		if err != nil {
			return nil, err
		}
		if maps.EqualFunc(before, after, Access.same) {
			t.takeRules(after, root)
			return t, nil
		}
		before = after
	}
	return nil, wire.Errorf(wire.Code_CONFLICT, "others keep changing the access rules of %q; try again", root)
}

// Import makes a directory of the cell have all that a tree has.
type Import struct {
	Delete     bool    // also delete what the tree lacks
	Split      bool    // use several transactions if one is too small
	DryRun     bool    // only list the changes
	IfRevision *uint64 // 0 if the directory must not exist
}

// Run makes all of the changes in one transaction, or none, unless it may Split them. It returns them, with the
// revision that they apply to.
func (i Import) Run(ctx context.Context, s *client.Session, root string, want Tree) (changes []Change, revision uint64, err error) {
	for range maxTries {
		if changes, revision, err = i.try(ctx, s, root, want); !errors.Is(err, client.ErrConflict) || i.IfRevision != nil {
			return changes, revision, err
		}
	}
	return nil, 0, fmt.Errorf("nothing was imported, because others keep changing %s: %w", root, err)
}

func (i Import) try(ctx context.Context, s *client.Session, root string, want Tree) ([]Change, uint64, error) {
	have, revision, err := Read(ctx, s, root)
	if err != nil {
		return nil, 0, err
	}
	if i.IfRevision != nil && *i.IfRevision != revision {
		return nil, 0, wire.Errorf(wire.Code_CONFLICT, "%q is at revision %d, not %d; see what has changed with 'chubby diff'", root, revision, *i.IfRevision)
	}
	changes := Compare(root, have, want)
	if err := i.checkInTheWay(changes, have); err != nil {
		return nil, 0, err
	}
	if !i.Delete {
		changes = slices.DeleteFunc(changes, func(c Change) bool { return c.Kind == Delete })
	}
	access, err := accessToSet(ctx, s, root, want)
	if err != nil {
		return nil, 0, err
	}
	changes = withAccess(changes, root, want, access)
	steps, total := stepsOf(changes, want, access)
	parts := [][]step{steps}
	if !total.fits() {
		if parts = split(steps); !i.Split { // also in a dry run
			return nil, 0, wire.Errorf(wire.Code_LIMIT_EXCEEDED, "nothing was imported: it takes %d steps and %d bytes and makes %d nodes, and one transaction has room for "+
				"%d, 4 MiB and %d; --split imports it in %d transactions", total.steps, total.bytes, total.nodes, wire.MaxEditSteps-1, wire.MaxEditNodes, len(parts))
		}
	}
	if !i.DryRun && len(changes) > 0 {
		err = commit(ctx, s, root, revision, parts)
	}
	return changes, revision, err
}

// commit checks the revision only with the first part. Programs may well begin to use what has arrived, as workers do
// with a queue, and that must not stop the rest.
func commit(ctx context.Context, s *client.Session, root string, revision uint64, parts [][]step) error {
	for done, part := range parts {
		var txn client.Txn
		if done == 0 {
			txn.CheckTree(root, revision)
		}
		for _, step := range part {
			step.addTo(&txn)
		}
		if _, err := s.Commit(ctx, &txn); err != nil && done == 0 {
			return err
		} else if err != nil {
			return fmt.Errorf("%d of %d transactions were imported, and the same command does the rest: %w", done, len(parts), err)
		}
	}
	return nil
}

// checkInTheWay refuses to write over what an import may not remove.
func (i Import) checkInTheWay(changes []Change, have Tree) error {
	deleted := map[string]bool{}
	for _, c := range changes {
		old, exists := have[c.Name]
		switch {
		case c.Kind == Delete:
			deleted[c.Name] = true
		case old.Ephemeral || c.Kind == Create && exists && !deleted[c.Name]:
			return wire.Errorf(wire.Code_ALREADY_EXISTS, "%q is or holds a running program's ephemeral file, so nothing was imported", c.Path)
		case c.Kind == Create && exists && !i.Delete:
			return wire.Errorf(wire.Code_ALREADY_EXISTS, "%q is a file on one side and a directory on the other; --delete replaces it", c.Path)
		}
	}
	return nil
}
