package client

import (
	"bytes"
	"context"
	"path"

	"chubby/internal/wire"
)

// Txn is a list of checks and changes that apply in order, all or none. The zero value is empty.
type Txn struct {
	steps      []*wire.Step
	sequencers []string
	names      []string // that the sequential steps were given at the last commit
}

// Check requires that path has that generation (0: does not exist), or with nil, that it exists.
func (t *Txn) Check(path string, ifGeneration *uint64) {
	t.add(&wire.Step{Kind: wire.Step_CHECK, Path: path}, ifGeneration)
}

// CheckTree requires that nothing at or under path has changed since it had a Tree's revision, or with 0 that it
// does not exist. The transaction's own changes do not count.
func (t *Txn) CheckTree(path string, revision uint64) {
	t.add(&wire.Step{Kind: wire.Step_CHECK, Path: path, IfRevision: &revision}, nil)
}

// Guard requires that a hold stands.
func (t *Txn) Guard(sequencer string) { t.sequencers = append(t.sequencers, sequencer) }

// Write adds a write of a copy of data.
func (t *Txn) Write(path string, data []byte, ifGeneration *uint64) {
	t.add(&wire.Step{Kind: wire.Step_WRITE, Path: path, Data: bytes.Clone(data)}, ifGeneration)
}

// Create adds the making of a file with a copy of data. An ephemeral one lasts until it is deleted or the
// session ends. Paths has the name of a sequential one.
func (t *Txn) Create(path string, data []byte, o CreateOptions) {
	t.add(createStep(path, bytes.Clone(data), o), nil)
}

// Mkdir adds the making of a directory and its parents. It is no error if it exists.
func (t *Txn) Mkdir(path string) { t.add(&wire.Step{Kind: wire.Step_MKDIR, Path: path}, nil) }

// SetACL adds what Session.SetACL does.
func (t *Txn) SetACL(path string, acl ACL) { t.add(aclStep(path, acl), nil) }

// ClearACL adds what Session.ClearACL does.
func (t *Txn) ClearACL(path string) { t.add(&wire.Step{Kind: wire.Step_CLEAR_ACL, Path: path}, nil) }

// Delete adds a delete.
func (t *Txn) Delete(path string, recursive bool, ifGeneration *uint64) {
	t.add(&wire.Step{Kind: wire.Step_DELETE, Path: path, Recursive: recursive}, ifGeneration)
}

func (t *Txn) add(step *wire.Step, ifGeneration *uint64) {
	if ifGeneration != nil {
		step.IfGeneration = new(*ifGeneration)
	}
	t.steps = append(t.steps, step)
}

// Paths returns, after a Commit that succeeded, the path of each Stat that it returned.
func (t *Txn) Paths() []string {
	paths, names := make([]string, len(t.steps)), t.names
	for i, step := range t.steps {
		if paths[i] = step.Path; step.Sequence != nil && len(names) > 0 {
			paths[i], names = wire.Join(step.Path, names[0]), names[1:]
		}
	}
	return paths
}

// Commit applies a transaction. It returns a Stat for each step but a Guard, which is zero where the step
// left no node.
func (s *Session) Commit(ctx context.Context, t *Txn) ([]Stat, error) {
	for _, step := range t.steps {
		if step.Sequence != nil { // a name that is not UTF-8, say, could not even be sent
			if _, err := wire.CleanPath(wire.Join(path.Clean(step.Path), wire.SequentialName(*step.Sequence, 0))); err != nil {
				return nil, err
			}
		}
	}
	edit := &wire.Edit{Steps: t.steps}
	for _, sequencer := range t.sequencers {
		guard, err := s.guardOf(sequencer)
		if err != nil {
			return nil, err
		}
		edit.Guards = append(edit.Guards, guard)
	}
	result, err := s.command(ctx, &wire.Command{Op: &wire.Command_Edit{Edit: edit}})
	if err != nil {
		return nil, err
	}
	if len(result.Names) > 0 {
		t.names = result.Names
	}
	stats := make([]Stat, len(result.Stats))
	for i, stat := range result.Stats {
		stats[i] = statOf(stat)
	}
	return stats, nil
}
