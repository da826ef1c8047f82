package wire

import (
	"slices"
	"testing"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// lastOfVersion1 is the highest field number that each message had in the first release.
var lastOfVersion1 = map[protoreflect.Name]protoreflect.FieldNumber{
	"Command": 47, "Edit": 2, "Step": 9, "Guard": 3, "AclChange": 3, "Principals": 1, "Acquire": 7, "Release": 1, "SetNote": 2,
	"Abandon": 1, "ForceRelease": 2, "ExpireSession": 1, "Invitation": 5, "Revoke": 1, "Credential": 6, "OpenSession": 8,
	"EndSession": 1, "Orphan": 3, "RequestRef": 2, "EndDelay": 2, "SetCaching": 2, "Enrol": 3, "Member": 4, "Query": 8,
}

// eachMessage calls visit for root and for every kind of message below it, each in a fresh copy of root
// that has just the fields which lead to it.
func eachMessage(root proto.Message, path []protoreflect.FieldDescriptor, visit func(build func() (proto.Message, protoreflect.Message), path []protoreflect.FieldDescriptor)) {
	build := func() (proto.Message, protoreflect.Message) {
		whole := proto.Clone(root)
		m := whole.ProtoReflect()
		for _, field := range path {
			if field.IsList() {
				m = m.Mutable(field).List().AppendMutable().Message()
			} else {
				m = m.Mutable(field).Message()
			}
		}
		return whole, m
	}
	visit(build, path)
	_, m := build()
	for i, fields := 0, m.Descriptor().Fields(); i < fields.Len(); i++ {
		if fields.Get(i).Message() != nil {
			eachMessage(root, append(slices.Clone(path), fields.Get(i)), visit)
		}
	}
}

func needs(m proto.Message) uint32 { return m.(interface{ Needs() uint32 }).Needs() }

func TestUnknownFieldIsFoundAtAnyDepth(t *testing.T) {
	for _, root := range []proto.Message{&Command{}, &Query{}} {
		eachMessage(root, nil, func(build func() (proto.Message, protoreflect.Message), path []protoreflect.FieldDescriptor) {
			whole, m := build()
			if needs(whole) > NewestCellVersion {
				t.Errorf("%v is taken for unknown", whole)
			}
			if m.SetUnknown(protowire.AppendVarint(protowire.AppendTag(nil, 1500, protowire.VarintType), 1)); needs(whole) <= NewestCellVersion {
				t.Errorf("an unknown field of %s goes unnoticed in %v", m.Descriptor().Name(), whole)
			}
		})
	}
}

func isNew(field protoreflect.FieldDescriptor) bool {
	return field.Number() > lastOfVersion1[field.ContainingMessage().Name()]
}

// A field that is added to a command or a query, and not to Needs, fails here.
func TestEveryFieldSinceTheFirstReleaseNeedsALaterVersion(t *testing.T) {
	for _, root := range []proto.Message{&Command{}, &Query{}} {
		eachMessage(root, nil, func(build func() (proto.Message, protoreflect.Message), path []protoreflect.FieldDescriptor) {
			_, m := build()
			for i, fields := 0, m.Descriptor().Fields(); i < fields.Len(); i++ {
				field := fields.Get(i)
				whole, m := build()
				set(m, field)
				if got, want := needs(whole) > CellVersion1, isNew(field) || slices.ContainsFunc(path, isNew); got != want {
					t.Errorf("with %s set, needing a later version is %v", field.FullName(), got)
				}
			}
		})
	}
}

func set(m protoreflect.Message, field protoreflect.FieldDescriptor) {
	switch {
	case field.IsList():
		list := m.Mutable(field).List()
		list.Append(list.NewElement())
	case field.Message() != nil:
		m.Mutable(field)
	default:
		m.Set(field, map[protoreflect.Kind]protoreflect.Value{
			protoreflect.BoolKind: protoreflect.ValueOf(true), protoreflect.EnumKind: protoreflect.ValueOfEnum(1),
			protoreflect.StringKind: protoreflect.ValueOf("x"), protoreflect.BytesKind: protoreflect.ValueOf([]byte("x")),
			protoreflect.Uint32Kind: protoreflect.ValueOf(uint32(1)), protoreflect.Uint64Kind: protoreflect.ValueOf(uint64(1)),
			protoreflect.Fixed64Kind: protoreflect.ValueOf(uint64(1)), protoreflect.Int64Kind: protoreflect.ValueOf(int64(1)),
		}[field.Kind()])
	}
}

func TestEveryKindSinceTheFirstReleaseNeedsALaterVersion(t *testing.T) {
	for kind := range int32(100) {
		step := &Command{Op: &Command_Edit{Edit: &Edit{Steps: []*Step{{Kind: Step_Kind(kind)}}}}}
		if old := step.Needs() == CellVersion1; old != (kind <= int32(Step_CLOSE)) {
			t.Errorf("step %d needs version %d", kind, step.Needs())
		}
		query := &Query{Kind: Query_Kind(kind)}
		if old := query.Needs() == CellVersion1; old != (kind <= int32(Query_BACKUP)) {
			t.Errorf("query %d needs version %d", kind, query.Needs())
		}
	}
}
