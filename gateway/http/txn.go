package http

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"
	"unicode/utf8"

	"chubby/client"
	"chubby/gateway/web"
	"chubby/internal/shape"
	"chubby/internal/wire"
)

// step is an item of a transaction's body.
type step struct {
	Op           string
	Path         string
	Text         string
	Base64       []byte
	IfGeneration *uint64
	IfRevision   uint64
	Recursive    bool
	Sequential   bool
	Sequencer    string
}

func (s step) data() []byte { return append(s.Base64, s.Text...) }

// operations has the fields that each op needs, those that it may have besides, and what it adds.
var operations = map[string]struct {
	needs, takes []string
	add          func(*client.Txn, step)
}{
	"check":      {[]string{"path"}, []string{"if_generation"}, func(t *client.Txn, s step) { t.Check(s.Path, s.IfGeneration) }},
	"check_tree": {[]string{"path", "if_revision"}, nil, func(t *client.Txn, s step) { t.CheckTree(s.Path, s.IfRevision) }},
	"guard":      {[]string{"sequencer"}, nil, func(t *client.Txn, s step) { t.Guard(s.Sequencer) }},
	"mkdir":      {[]string{"path"}, nil, func(t *client.Txn, s step) { t.Mkdir(s.Path) }},
	"write": {[]string{"path"}, []string{"text", "base64", "if_generation"},
		func(t *client.Txn, s step) { t.Write(s.Path, s.data(), s.IfGeneration) }},
	"create": {[]string{"path"}, []string{"text", "base64", "sequential"},
		func(t *client.Txn, s step) {
			t.Create(s.Path, s.data(), client.CreateOptions{Sequential: s.Sequential})
		}},
	"delete": {[]string{"path"}, []string{"recursive", "if_generation"},
		func(t *client.Txn, s step) { t.Delete(s.Path, s.Recursive, s.IfGeneration) }},
}

// parseTxn reads a JSON list of steps. It takes one field at a time, since a body of many tiny values would need
// far more memory than its own size if it were decoded whole.
func parseTxn(body []byte) (*client.Txn, error) {
	in, t := json.NewDecoder(bytes.NewReader(body)), new(client.Txn)
	if first, _ := in.Token(); first != json.Delim('[') || !utf8.Valid(body) {
		return nil, web.Invalid(`a transaction is a JSON list in UTF-8, such as [{"op": "write", "path": "/a", "text": "1"}]`)
	}
	for n := 1; in.More(); n++ {
		if n > wire.MaxEditSteps {
			return nil, wire.Errorf(wire.Code_LIMIT_EXCEEDED, "the transaction has more than %d steps, which is the limit", wire.MaxEditSteps)
		}
		s, err := parseStep(in)
		if err != nil {
			return nil, web.Invalid("step %d: %v", n, err)
		}
		operations[s.Op].add(t, s)
	}
	last, _ := in.Token()
	if _, err := in.Token(); last != json.Delim(']') || !errors.Is(err, io.EOF) {
		return nil, web.Invalid("the body must end with the ] of its list of steps")
	}
	return t, nil
}

func (s *step) fields() map[string]any {
	return map[string]any{
		"op": &s.Op, "path": &s.Path, "text": &s.Text, "base64": &s.Base64, "if_generation": &s.IfGeneration,
		"if_revision": &s.IfRevision, "recursive": &s.Recursive, "sequential": &s.Sequential, "sequencer": &s.Sequencer,
	}
}

// parseStep refuses a field that is unknown, repeated, null or out of place. Each could be a condition that its
// sender counts on, and that would otherwise be dropped.
func parseStep(in *json.Decoder) (s step, err error) {
	if first, _ := in.Token(); first != json.Delim('{') {
		return s, errors.New("it is not a JSON object")
	}
	var given []string
	for fields := s.fields(); in.More(); {
		key, err := in.Token()
		var value json.RawMessage
		if err = cmp.Or(err, in.Decode(&value)); err != nil {
			return s, err
		}
		name, _ := key.(string)
		switch {
		case fields[name] == nil:
			return s, fmt.Errorf("there is no field %.80q", name)
		case slices.Contains(given, name):
			return s, fmt.Errorf("%s is given twice", name)
		case string(value) == "null":
			return s, fmt.Errorf("%s is null; give it a value, or leave it out", name)
		}
		if err := json.Unmarshal(value, fields[name]); err != nil {
			return s, fmt.Errorf("%s: %.200s", name, err.Error())
		}
		given = append(given, name)
	}
	if _, err := in.Token(); err != nil {
		return s, err
	}
	return s, s.check(given)
}

func (s step) check(given []string) error {
	op, known := operations[s.Op]
	if !known {
		return fmt.Errorf("op is %.80q, and must be one of %s", s.Op, strings.Join(slices.Sorted(maps.Keys(operations)), ", "))
	}
	for _, name := range op.needs {
		if !slices.Contains(given, name) {
			return fmt.Errorf("%s needs %s", s.Op, name)
		}
	}
	for _, name := range given {
		if name != "op" && !slices.Contains(op.needs, name) && !slices.Contains(op.takes, name) {
			return fmt.Errorf("%s takes no %s", s.Op, name)
		}
	}
	if slices.Contains(op.takes, "text") && slices.Contains(given, "text") == slices.Contains(given, "base64") {
		return fmt.Errorf("%s needs either text or base64", s.Op)
	}
	return nil
}

func (g *Gateway) commit(c *call) error {
	t, err := parseTxn(c.body)
	if err != nil {
		return err
	}
	if err := addGuards(t, c.r.Header[sequencerHeader]); err != nil {
		return err
	}
	stats, err := g.change(c, t)
	if err != nil {
		return err
	}
	results := make([]node, len(stats))
	for i, path := range t.Paths() {
		if results[i].Path = path; stats[i].Instance != 0 {
			results[i].Stat = new(shape.StatOf(stats[i]))
		}
	}
	// This cannot be refused any more. It is at most a few times the size of the body, which is still counted.
	web.Send(c.w, http.StatusOK, web.JSONType, web.Encode(results))
	return nil
}
