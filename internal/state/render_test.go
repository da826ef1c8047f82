package state

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"chubby/internal/wire"
)

// renderer writes effects as text, calling sessions by their names where they have them.
type renderer map[uint64]string

func (r renderer) name(session uint64) string {
	return cmp.Or(r[session], strconv.FormatUint(session, 10))
}

func (r renderer) effects(e *Effects) (lines []string) {
	add := func(format string, args ...any) { lines = append(lines, fmt.Sprintf(format, args...)) }
	for _, reply := range e.Replies {
		if reply.Session != 0 {
			add("%s#%d %s", r.name(reply.Session), reply.Seq, r.outcome(reply.Result, reply.Result.Error))
		} else if reply.Result.Error != nil {
			add("%s", r.outcome(reply.Result, reply.Result.Error))
		}
	}
	for _, c := range e.Changes {
		add("%v %s", c.Kind, c.Path)
		if c.Below != nil {
			for below := range c.Below {
				add("  %v %s", below.Kind, below.Path)
			}
		}
	}
	for i, ids := range [][]uint64{e.Opened, e.Expiring, e.Ended} {
		for _, id := range ids {
			add("%s %s", []string{"opened", "expiring", "ended"}[i], r.name(id))
		}
	}
	for _, ref := range e.Forced {
		add("forced %s#%d", r.name(ref.Session), ref.Request)
	}
	for _, d := range e.Delays {
		add("delay %s token=%d %v", d.Path, d.Token, d.Duration)
	}
	for _, orphan := range e.Orphans {
		add("orphan %s", r.message(orphan.ProtoReflect()))
	}
	if e.Frozen {
		add("frozen")
	}
	if e.RosterChanged {
		add("roster changed")
	}
	return lines
}

func (r renderer) outcome(m proto.Message, err *wire.Error) string {
	if err != nil {
		return fmt.Sprintf("%v: %s", err.Code, err.Message)
	}
	return strings.TrimSpace("ok " + r.message(m.ProtoReflect()))
}

// message writes the fields that are set. It leaves out the parts of a stat that say nothing new.
func (r renderer) message(m protoreflect.Message) string {
	var words []string
	fields := m.Descriptor().Fields()
	for i := range fields.Len() {
		f := fields.Get(i)
		switch v := m.Get(f); {
		case !m.Has(f), slices.Contains([]protoreflect.Name{"checksum", "size", "modified_unix_ms", "modified_by", "owner"}, f.Name()):
		case strings.HasSuffix(string(f.Name()), "generation") && v.Equal(m.Get(fields.ByName("instance"))):
		case f.Kind() == protoreflect.BoolKind:
			words = append(words, string(f.Name()))
		case f.IsList():
			var items []string
			for j := range v.List().Len() {
				items = append(items, r.value(f, v.List().Get(j)))
			}
			words = append(words, fmt.Sprintf("%s=%s", f.Name(), strings.Join(items, ",")))
		default:
			words = append(words, fmt.Sprintf("%s=%s", f.Name(), r.value(f, v)))
		}
	}
	return strings.Join(words, " ")
}

func (r renderer) value(f protoreflect.FieldDescriptor, v protoreflect.Value) string {
	switch {
	case f.Kind() == protoreflect.MessageKind:
		return "{" + r.message(v.Message()) + "}"
	case f.Kind() == protoreflect.BytesKind:
		return strconv.Quote(string(v.Bytes()))
	case f.Name() == "session":
		return r.name(v.Uint())
	}
	return v.String()
}
