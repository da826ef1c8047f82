package check

import (
	"path"
	"slices"
	"strings"
	"time"

	"chubby/internal/wire"
	. "chubby/tests/faults/history" //nolint:staticcheck // its verbs are this package's vocabulary
)

// directory is the state of one partition of the files.
type directory struct {
	exists bool
	files  [len(FileNames)]file
}

type file struct {
	value      string // empty if there is no file
	generation int64  // 0 until somebody has seen it
	ephemeral  bool
	mortal     time.Duration // from then on, an ephemeral file may go at any moment
}

// slot returns the place of a file in its directory, or -1 for the directory itself.
func slot(name string) int { return strings.Index(FileNames, path.Base(name)) }

func (x *index) files() error {
	parts := partitions{}
	for _, op := range x.Ops {
		reads := op.Verb == Read || op.Verb == Peek || op.Verb == List
		changes := slices.Contains([]Verb{Write, Commit, Delete, Create, Drop}, op.Verb)
		counts := (reads || changes) && op.Answered() && op.Code != wire.Code_STALE_SEQUENCER || changes && op.Unknown()
		if !counts || IsOnce(op.Path) || path.Base(op.Path) == OnceDir {
			continue
		}
		if slot(op.Path) < 0 {
			parts.add(x, op.Path, op)
		} else {
			parts.add(x, path.Dir(op.Path), op)
		}
	}
	x.addTrees(parts)
	return linearize(ErrFiles, parts, x.stepDirectory)
}

func (x *index) stepDirectory(d directory, s step) []directory {
	states := x.applyToDirectory(d, s.Op)
	if s.Unknown() {
		states = append(states, d)
	}
	if f := &d.files[slot(EphemeralName)]; f.ephemeral && f.mortal <= s.latest {
		*f = file{}
		states = append(states, x.applyToDirectory(d, s.Op)...)
	}
	return states
}

// applyToDirectory takes an unknown outcome for a success.
func (x *index) applyToDirectory(d directory, op *Op) []directory {
	missing := op.Code == wire.Code_NOT_FOUND
	if slot(op.Path) < 0 {
		if op.Verb == ReadTree || op.Verb == Copy {
			return only(slices.Equal(d.items(op.Path), op.Items), d)
		}
		if op.Verb == Delete {
			return only(d.exists != missing, directory{})
		}
		return only(d.exists != missing && slices.Equal(d.names(), op.Items), d)
	}
	f := &d.files[slot(op.Path)]
	switch old := *f; op.Verb {
	case Read, Peek:
		f.generation = op.Result
		return only(old.value == op.Text && missing == (old.value == "") && (old.generation == 0 || old.generation == op.Result), d)
	case Delete:
		*f = file{}
		return only(missing == (old.value == ""), d)
	case Drop:
		if old.value == op.Value {
			*f = file{}
		}
		return []directory{d}
	case Create:
		d.exists, *f = true, file{value: op.Value, ephemeral: true, mortal: x.mortal(op.Session)}
		if op.Unknown() {
			f.mortal = op.Begin
		}
		return []directory{d}
	}
	return d.write(op)
}

func (d directory) write(op *Op) []directory {
	f := &d.files[slot(op.Path)]
	unseen := f.value != "" && f.generation == 0
	matches := op.Number == Any || !unseen && op.Number == f.generation
	if op.Code == wire.Code_CONFLICT {
		return only(!matches, d)
	}
	d.exists, *f = true, file{value: op.Value, generation: op.Result}
	if op.Verb == Commit {
		d.files[slot(Sibling(op.Path))] = file{value: op.Value}
	}
	return only(matches || unseen && op.Number != 0, d)
}

func (d directory) names() (names []string) {
	for i, f := range d.files {
		if f.value != "" {
			names = append(names, FileNames[i:i+1])
		}
	}
	return names
}

// once finds a write that met its own effect, got two generations, failed and yet applied, or was lost.
func (x *index) once() error {
	writes, seen := map[string]*Op{}, map[[2]string]*Op{}
	for _, op := range slices.Concat(x.byVerb[Write], x.byVerb[Commit]) {
		if writes[op.Value] = op; op.OK() {
			seen[[2]string{op.Path, op.Value}] = op
		} else if IsOnce(op.Path) && op.Code == wire.Code_CONFLICT {
			return violation(ErrOnce, op)
		}
	}
	for _, read := range slices.Concat(x.byVerb[Read], x.byVerb[Peek]) {
		key := [2]string{read.Path, read.Text}
		switch write, other := writes[read.Text], seen[key]; {
		case write == nil:
		case !write.OK() && !write.Unknown():
			return violation(ErrOnce, write, read)
		case other != nil && other.Result != read.Result:
			return violation(ErrOnce, other, read)
		default:
			seen[key] = read
		}
	}
	for _, list := range x.byVerb[List] {
		if path.Base(list.Path) != OnceDir || !list.Answered() {
			continue
		}
		for _, write := range x.byVerb[Write] {
			_, listed := slices.BinarySearch(list.Items, write.Value)
			if IsOnce(write.Path) && write.End < list.Begin && !write.Unknown() && listed != write.OK() {
				return violation(ErrOnce, write, list)
			}
		}
	}
	return nil
}
