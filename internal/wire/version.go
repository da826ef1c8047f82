package wire

import (
	"slices"
	"strings"

	"google.golang.org/protobuf/reflect/protoreflect"
)

// A cell's version says which commands its log may hold, and by which rules and limits they apply.
// It is part of the replicated state, and rises once every replica can run the next.
const (
	// CellVersion1 is that of the first release. A member or a cell that names no version has this one.
	CellVersion1 = 1
	// CellVersion2 bounds the cost of an entry and all replicated state, keeps timers across
	// fail-overs, and lets the replicas compare their states.
	CellVersion2 = 2
	// NewestCellVersion is the highest that this build can run. It runs every earlier one too.
	NewestCellVersion = CellVersion2
)

// Needs returns the lowest cell version that knows all of the command. That is above
// NewestCellVersion if any part of it, at any depth, is from a later build.
func (c *Command) Needs() uint32 {
	switch {
	case !c.isKnown():
		return NewestCellVersion + 1
	case len(c.GetSetCaching().GetRelays()) > 0:
		return CellVersion2
	case c.GetEndSession().GetDied():
		return CellVersion2
	}
	if slices.ContainsFunc(c.GetEdit().GetSteps(), (*Step).needsVersion2) || c.changesRosterSince2() {
		return CellVersion2
	}
	switch c.Op.(type) {
	case *Command_RaiseVersion, *Command_Elapse, *Command_Continue, *Command_Checkpoint, *Command_Verdict:
		return CellVersion2
	case *Command_Transfer, *Command_BackupSaved, *Command_RecordAct:
		return CellVersion2
	}
	return CellVersion1
}

// Needs is Command.Needs for a query.
func (q *Query) Needs() uint32 {
	switch _, known := Query_Kind_name[int32(q.Kind)]; {
	case !known || len(q.unknownFields) > 0 || !q.Guard.isKnown():
		return NewestCellVersion + 1
	case q.Kind == Query_TREE, q.Kind == Query_FOLLOW_TREE, q.Kind == Query_RULES, q.Kind == Query_USAGE:
		return CellVersion2
	case q.History != nil && len(q.History.unknownFields) > 0:
		return NewestCellVersion + 1
	case q.Kind == Query_HISTORY, q.Kind == Query_TRAFFIC, q.History != nil:
		return CellVersion2
	case q.Kind == Query_CREDENTIALS, q.Kind == Query_KEYS, q.Kind == Query_VERIFY, q.Kind == Query_FOLLOW:
		return CellVersion2
	}
	return CellVersion1
}

// isKnown spells out the frequent commands, since every replica checks every one, and leaves the
// rest to reflection.
func (c *Command) isKnown() bool {
	if len(c.unknownFields) > 0 {
		return false
	}
	switch op := c.Op.(type) {
	case *Command_Edit:
		return op.Edit.isKnown()
	case *Command_Acquire:
		return op.Acquire == nil || len(op.Acquire.unknownFields) == 0
	case *Command_Release:
		return op.Release == nil || len(op.Release.unknownFields) == 0
	}
	return isKnown(c.ProtoReflect())
}

func (e *Edit) isKnown() bool {
	return e == nil || len(e.unknownFields) == 0 &&
		!slices.ContainsFunc(e.Steps, func(s *Step) bool { return !s.isKnown() }) &&
		!slices.ContainsFunc(e.Guards, func(g *Guard) bool { return !g.isKnown() })
}

func (s *Step) isKnown() bool {
	_, known := Step_Kind_name[int32(s.GetKind())]
	return s == nil || known && len(s.unknownFields) == 0 && (s.Acl == nil || isKnown(s.Acl.ProtoReflect()))
}

func (s *Step) needsVersion2() bool {
	return s != nil && (s.Kind > Step_CLOSE || s.Sequence != nil || s.IfRevision != nil || s.QuotaBytes != 0)
}

func (g *Guard) isKnown() bool { return g == nil || len(g.unknownFields) == 0 }

func isKnown(m protoreflect.Message) bool {
	known := len(m.GetUnknown()) == 0
	m.Range(func(field protoreflect.FieldDescriptor, value protoreflect.Value) bool {
		switch {
		case field.Message() == nil:
		case field.IsList():
			for i := range value.List().Len() {
				known = known && isKnown(value.List().Get(i).Message())
			}
		default:
			known = known && isKnown(value.Message())
		}
		return known
	})
	return known
}

// TooOld is the error of a call that needs a version which the named members cannot run.
func TooOld(needs uint32, members []string) *Error {
	if len(members) == 0 {
		return Errorf(Code_INVALID_ARGUMENT, "this call needs cell version %d, to which the cell rises once every replica is upgraded and running; see `chubby status`", needs)
	}
	return Errorf(Code_INVALID_ARGUMENT, "this call needs cell version %d; upgrade Chubby on %s", needs, strings.Join(members, ", "))
}
