package state

import (
	"crypto/sha256"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"chubby/internal/wire"
)

var update = flag.Bool("update", false, "rewrite the results in testdata/*.txt")

// TestScenarios plays the stories in testdata. An indented line is a result, and # starts a
// comment. Every other line is one of:
//
//	open NAME FIELDS          opens a session; its principal is NAME unless given
//	NAME[#SEQ] OP FIELDS      a command, by its name in command.proto; NAME may be master
//	NAME[#SEQ] STEP ; STEP    an edit: each STEP is a kind of step, or guard, and FIELDS
//	NAME? KIND FIELDS         a query
//	forced NAME, outstanding, stats, members, clock MS, quota BYTES, reincarnate FLOOR
//
// A field is /a/path, a flag, or name=value, with dots for nested names and commas for lists.
// Bytes may be given as *SIZE.
// A command may end in acks=SEQS. A second machine, restored from a snapshot before each line,
// must give the same results. Each story is played in every cell version. Where the results differ,
// each begins with its version, and those of a released version must never change.
func TestScenarios(t *testing.T) {
	files, _ := filepath.Glob("testdata/*.txt")
	if len(files) == 0 {
		t.Fatal("there are no scenarios")
	}
	for _, file := range files {
		t.Run(filepath.Base(file), func(t *testing.T) {
			text, err := os.ReadFile(file)
			if err != nil {
				t.Fatal(err)
			}
			want := strings.Split(strings.ReplaceAll(string(text), "\r\n", "\n"), "\n")
			got := play(t, want)
			if *update {
				keepReleasedResults(t, want, got)
				if err := os.WriteFile(file, []byte(strings.Join(got, "\n")), 0o644); err != nil {
					t.Fatal(err)
				}
				return
			}
			got, want = append(got, "the end"), append(want, "the end")
			for i := range want {
				if got[i] != want[i] {
					t.Fatalf("%s:%d:\n got %s\nwant %s", file, i+1, got[i], want[i])
				}
			}
		})
	}
}

// keepReleasedResults fails if version 1 gives a new result before the first line of the story that has been edited.
func keepReleasedResults(t *testing.T, before, after []string) {
	ofLaterVersion := regexp.MustCompile(`^    v[2-9] `)
	ofVersion1 := func(lines []string) (kept []string) {
		for _, line := range lines {
			if !ofLaterVersion.MatchString(line) {
				kept = append(kept, strings.Replace(line, "    v1 ", "    ", 1))
			}
		}
		return kept
	}
	before, after = ofVersion1(before), ofVersion1(after)
	for i := range min(len(before), len(after)) {
		if before[i] != after[i] {
			if strings.HasPrefix(before[i], " ") && strings.HasPrefix(after[i], " ") {
				t.Fatalf("a released version's result has changed:\n now %s\n was %s", after[i], before[i])
			}
			return
		}
	}
}

func play(t *testing.T, lines []string) (out []string) {
	var versions []func(line string) []string
	for version := range uint32(wire.NewestCellVersion) {
		versions = append(versions, player(t, version+1))
	}
	for _, line := range lines {
		if strings.HasPrefix(line, " ") {
			continue
		}
		out = append(out, line)
		if line == "" || line[0] == '#' {
			continue
		}
		var results [][]string
		for _, play := range versions {
			results = append(results, play(line))
		}
		alike := !slices.ContainsFunc(results, func(r []string) bool { return !slices.Equal(r, results[0]) })
		for i, list := range results {
			for _, result := range list {
				if !alike {
					out = append(out, fmt.Sprintf("    v%d %s", i+1, result))
				} else if i == 0 {
					out = append(out, "    "+result)
				}
			}
		}
	}
	return out
}

func player(t *testing.T, version uint32) func(line string) []string {
	steady, restarted := newStory(t, version), newStory(t, version)
	return func(line string) []string {
		restarted.m = restore(t, encode(t, restarted.m.Snapshot()))
		results := steady.run(strings.Fields(line))
		if again := restarted.run(strings.Fields(line)); !slices.Equal(results, again) {
			t.Fatalf("%s gives %q, but after a restore %q", line, results, again)
		}
		audit(t, steady.m)
		return results
	}
}

type story struct {
	renderer
	t     tester
	m     *Machine
	ids   map[string]uint64
	seqs  map[string]uint64
	clock uint64
	quota uint64
}

func newStory(t tester, version uint32) *story {
	return &story{renderer: renderer{}, t: t, m: atVersion(Found(founder), version), ids: map[string]uint64{"master": 0}, seqs: map[string]uint64{}}
}

func (s *story) run(words []string) []string {
	switch verb := words[0]; {
	case verb == "open":
		info := &wire.OpenSession{Principal: words[1]}
		s.fill(info, words[2:])
		e := s.apply(openCommand(info))
		if id := e.Replies[0].Result.Session; id != 0 {
			s.ids[words[1]], s.renderer[id] = id, words[1]
			return nil
		}
		return s.effects(e)
	case verb == "forced":
		return []string{fmt.Sprint(s.m.ForcedRequests(s.number(words[1])))}
	case verb == "outstanding":
		return s.effects(s.m.Outstanding())
	case verb == "stats":
		stats := s.m.Stats()
		return []string{fmt.Sprintf("{Sessions:%d Nodes:%d Locks:%d StoredBytes:%d Frozen:%v}", stats.Sessions, stats.Nodes, stats.Locks, stats.StoredBytes, stats.Frozen)}
	case verb == "members":
		r := s.m.Roster()
		return []string{s.message((&wire.Roster{Members: r.Members, Revoked: r.Revoked, FormerReplicas: r.FormerReplicas}).ProtoReflect())}
	case verb == "clock":
		s.clock = s.number(words[1])
	case verb == "quota":
		s.quota = s.number(words[1])
	case verb == "reincarnate":
		s.m.Reincarnate(&wire.Member{Id: "reborn", Name: "reborn"}, s.number(words[1]))
	case strings.HasSuffix(verb, "?"):
		q := &wire.Query{Kind: wire.Query_Kind(s.enum(wire.Query_Kind_value, words[1]))}
		s.fill(q, words[2:])
		a := s.m.Query(s.number(strings.TrimSuffix(verb, "?")), q)
		return []string{s.outcome(a, a.Error)}
	default:
		return s.effects(s.apply(s.command(words[0], words[1:])))
	}
	return nil
}

func (s *story) apply(c *wire.Command) *Effects {
	return s.m.Apply(s.m.Index()+1, 1, &wire.Batch{Term: 1, UnixMs: int64(s.clock), QuotaBytes: s.quota, Commands: []*wire.Command{c}})
}

func (s *story) command(sender string, words []string) *wire.Command {
	name, seq, numbered := strings.Cut(sender, "#")
	c := &wire.Command{Session: s.number(name), Seq: s.seqs[name] + 1}
	if numbered {
		c.Seq = s.number(seq)
	} else {
		s.seqs[name]++
	}
	if last := len(words) - 1; strings.HasPrefix(words[last], "acks=") {
		s.fill(c, words[last:])
		words = words[:last]
	}
	if op := c.ProtoReflect().Descriptor().Fields().ByName(protoreflect.Name(words[0])); op != nil {
		s.fill(c.ProtoReflect().Mutable(op).Message().Interface(), words[1:])
		return c
	}
	edit := &wire.Edit{}
	for part := range strings.SplitSeq(strings.Join(words, " "), ";") {
		if words := strings.Fields(part); words[0] == "guard" {
			edit.Guards = append(edit.Guards, &wire.Guard{})
			s.fill(edit.Guards[len(edit.Guards)-1], words[1:])
		} else {
			edit.Steps = append(edit.Steps, &wire.Step{Kind: wire.Step_Kind(s.enum(wire.Step_Kind_value, words[0]))})
			s.fill(edit.Steps[len(edit.Steps)-1], words[1:])
		}
	}
	c.Op = &wire.Command_Edit{Edit: edit}
	return c
}

func (s *story) fill(m proto.Message, fields []string) {
	for _, field := range fields {
		if field[0] == '/' {
			field = "path=" + field
		}
		name, value, _ := strings.Cut(field, "=")
		s.set(m.ProtoReflect(), name, value)
	}
}

func (s *story) set(m protoreflect.Message, name, value string) {
	name, rest, _ := strings.Cut(name, ".")
	switch f := m.Descriptor().Fields().ByName(protoreflect.Name(name)); {
	case f == nil:
		s.t.Fatalf("%s has no field %q", m.Descriptor().Name(), name)
	case f.Message() != nil && rest == "":
		s.set(m.Mutable(f).Message(), "names", value)
	case f.Message() != nil:
		s.set(m.Mutable(f).Message(), rest, value)
	case f.IsList():
		for item := range strings.FieldsFuncSeq(value, func(r rune) bool { return r == ',' }) {
			m.Mutable(f).List().Append(s.scalar(f, item))
		}
	default:
		m.Set(f, s.scalar(f, value))
	}
}

func (s *story) scalar(f protoreflect.FieldDescriptor, text string) protoreflect.Value {
	switch f.Kind() {
	case protoreflect.BoolKind:
		return protoreflect.ValueOf(true)
	case protoreflect.StringKind:
		return protoreflect.ValueOf(text)
	case protoreflect.BytesKind:
		if hash := sha256.Sum256([]byte(text)); f.Name() == "secret_hash" {
			return protoreflect.ValueOf(hash[:])
		}
		if size, isSize := strings.CutPrefix(text, "*"); isSize {
			return protoreflect.ValueOf(make([]byte, s.number(size)))
		}
		return protoreflect.ValueOf([]byte(text))
	case protoreflect.Uint32Kind:
		return protoreflect.ValueOf(uint32(s.number(text)))
	}
	return protoreflect.ValueOf(s.number(text))
}

// number reads a number, or the name of a session.
func (s *story) number(text string) uint64 {
	if id, ok := s.ids[text]; ok {
		return id
	}
	n, err := strconv.ParseUint(text, 10, 64)
	if err != nil {
		s.t.Fatalf("%v", err)
	}
	return n
}

func (s *story) enum(values map[string]int32, word string) int32 {
	value, ok := values[strings.ToUpper(word)]
	if !ok {
		s.t.Fatalf("unknown word %q", word)
	}
	return value
}
