package transfer

import (
	"bufio"
	"fmt"
	"io"
	"path"

	"chubby/internal/state"
	"chubby/internal/wire"
)

// ReadBackup returns the directory at root in a backup, with its access rules, and whether it has any of its own.
func ReadBackup(r io.Reader, root string) (t Tree, hasRules bool, err error) {
	machine, err := state.Restore(bufio.NewReader(r))
	if err != nil {
		return nil, false, fmt.Errorf("cannot load the backup: %w", err)
	}
	t = New()
	if err := t.addSaved(machine, root, Top); err != nil {
		return nil, false, fmt.Errorf("in the backup: %w", err)
	}
	t.takeSavedAccess(machine, root)
	return t, t.hasSavedRules(machine, root), nil
}

func (t Tree) addSaved(machine *state.Machine, root, dir string) error {
	for after, more := "", true; more; {
		page, _ := machine.Look(&wire.Query{Kind: wire.Query_LIST, Path: below(root, dir), After: after})
		if page.Error != nil {
			return page.Error
		}
		for _, entry := range page.Entries {
			name := path.Join(dir, entry.Name)
			if after = entry.Name; entry.IsDir {
				t[name] = Node{Dir: true}
				if err := t.addSaved(machine, root, name); err != nil {
					return err
				}
				continue
			}
			file, _ := machine.Look(&wire.Query{Kind: wire.Query_READ, Path: below(root, name)})
			t[name] = Node{Data: file.Data, Ephemeral: file.Stat.Ephemeral}
		}
		more = page.More
	}
	return nil
}
