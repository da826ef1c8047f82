package http

import (
	"bufio"
	"encoding/json"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"

	"chubby/internal/wire"
)

// The answers are held against the same file by every test of tests/gateways.
func TestOpenAPIListsTheRoutesAndWhatTheyTake(t *testing.T) {
	type parameter struct {
		Name, In string
		Ref      string `json:"$ref"`
	}
	var file struct {
		Paths map[string]map[string]struct {
			Parameters  []parameter
			RequestBody any
		}
		Components struct {
			Parameters map[string]parameter
			Schemas    map[string]struct {
				Properties map[string]struct{ Enum []string }
			}
		}
	}
	if err := json.Unmarshal(openAPI, &file); err != nil {
		t.Fatal(err)
	}
	same := func(what string, described, served []string) {
		if slices.Sort(described); !slices.Equal(described, slices.Sorted(slices.Values(served))) {
			t.Errorf("%s: the file has %q, and the gateway %q", what, described, served)
		}
	}
	var described, served []string
	for pattern, methods := range file.Paths {
		for method := range methods {
			described = append(described, strings.ToUpper(method)+" "+pattern)
		}
	}
	for _, r := range routes {
		name, operation := r.method+" "+r.pattern, file.Paths[r.pattern][strings.ToLower(r.method)]
		served = append(served, name)
		in := map[string][]string{}
		for _, p := range operation.Parameters {
			if p.Ref != "" {
				p = file.Components.Parameters[strings.TrimPrefix(p.Ref, "#/components/parameters/")]
			}
			in[p.In] = append(in[p.In], p.Name)
		}
		same(name, in["query"], r.parameters)
		same(name, in["header"], r.conditions)
		if (operation.RequestBody != nil) != (r.maxBody > 0) {
			t.Errorf("%s: they disagree on whether it has a body", name)
		}
	}
	same("requests", described, served)
	properties := file.Components.Schemas["Step"].Properties
	same("a step's fields", slices.Collect(maps.Keys(properties)), slices.Collect(maps.Keys(new(step).fields())))
	same("ops", properties["op"].Enum, slices.Collect(maps.Keys(operations)))
}

func FuzzRequest(f *testing.F) {
	f.Add("GET /v1/files/a%20b//c%3F HTTP/1.1\r\nIf-None-Match: W/\"3\", \"4\"", []byte(nil))
	f.Add("PUT /v1/files/a/%2e%2e/b HTTP/1.1\r\nIf-Match: \"7\"\r\nChubby-Sequencer: seq1:c:9:x:/a", []byte("v"))
	f.Add("PUT /v1/files/a HTTP/1.1\r\nIf-Match:", []byte("v"))
	f.Add("POST /v1/locks/a?wait=1s&limit=2&shared HTTP/1.1", []byte("note"))
	f.Add("GET /v1/history?since=2h&action=a,b&path=/a&session=1 HTTP/1.1", []byte(nil))
	f.Add("POST /v1/txn HTTP/1.1", []byte(`[{"op":"write","path":"/a","base64":"AA==","if_generation":0},{"op":"guard","sequencer":"s"}]`))
	f.Fuzz(func(t *testing.T, head string, body []byte) {
		if txn, err := parseTxn(body); err == nil && (!json.Valid(body) || len(txn.Paths()) > wire.MaxEditSteps) {
			t.Fatalf("took %q for a transaction", body)
		} else if wire.CodeOf(err) == wire.Code_INTERNAL {
			t.Fatalf("an error without a code: %v", err)
		}
		r, err := http.ReadRequest(bufio.NewReader(strings.NewReader(head + "\r\n\r\n")))
		if err != nil {
			return
		}
		route, rest, _ := findRoute(r.Method, r.URL.Path)
		c := &call{r: r, path: rest}
		if route == nil || route.parse(c) != nil {
			return
		}
		names := func(path string) []string { return strings.FieldsFunc(path, func(r rune) bool { return r == '/' }) }
		if !slices.Equal(names(c.path), names(rest)) {
			t.Fatalf("%q became %q", rest, c.path)
		}
		txn, generation, err := conditionalTxn(r.Header, c.path)
		if conditional := r.Header[ifMatch] != nil || r.Header[ifNoneMatch] != nil; conditional && err == nil && generation == nil && len(txn.Paths()) == 0 {
			t.Fatalf("dropped the condition in %q", r.Header)
		}
		namesGeneration(r.Header[ifNoneMatch], 1)
		c.query.History()
		for _, name := range route.parameters {
			if c.query.Bool(name); c.query.Duration(name) < 0 || c.query.Count(name) < 0 {
				t.Fatalf("%s is negative in %q", name, r.URL.RawQuery)
			}
		}
	})
}
