package client

import (
	"bytes"
	"context"

	"chubby/internal/wire"
)

// Txn is a list of checks and changes that apply in order, all or none. The zero value is empty.
type Txn struct {
	steps      []*wire.Step
	sequencers []string
}

// Check requires that path has that generation (0: does not exist), or with nil, that it exists.
func (t *Txn) Check(path string, ifGeneration *uint64) {
	t.add(&wire.Step{Kind: wire.Step_CHECK, Path: path}, ifGeneration)
}

// Guard requires that a hold stands.
func (t *Txn) Guard(sequencer string) { t.sequencers = append(t.sequencers, sequencer) }

// Write adds a write of a copy of data.
func (t *Txn) Write(path string, data []byte, ifGeneration *uint64) {
	t.add(&wire.Step{Kind: wire.Step_WRITE, Path: path, Data: bytes.Clone(data)}, ifGeneration)
}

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

// Commit applies a transaction. It returns a Stat for each Check, Write and Delete, which is zero
// where the step left no node.
func (s *Session) Commit(ctx context.Context, t *Txn) ([]Stat, error) {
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
	stats := make([]Stat, len(result.Stats))
	for i, stat := range result.Stats {
		stats[i] = statOf(stat)
	}
	return stats, nil
}
