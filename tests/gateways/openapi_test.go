package gateways

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"chubby/client"
	"chubby/tests/cell"
)

type object = map[string]any

var openAPI = sync.OnceValue(func() (file object) {
	text, err := os.ReadFile("../../gateway/http/openapi.json")
	if err = errors.Join(err, json.Unmarshal(text, &file)); err != nil {
		panic(err)
	}
	return file
})

// at walks down from a part of the file, and follows references. It returns nil if there is no such part.
func at(part any, keys ...string) object {
	found, _ := part.(object)
	if ref, ok := found["$ref"].(string); ok {
		found = at(openAPI(), strings.Split(ref, "/")[1:]...)
	}
	if len(keys) == 0 {
		return found
	}
	return at(found[keys[0]], keys[1:]...)
}

// operationOf returns nil for a request that the file does not describe.
func operationOf(r *http.Request) object {
	for pattern, methods := range at(openAPI(), "paths") {
		if prefix, _, open := strings.Cut(pattern, "{"); r.URL.Path == pattern || open && strings.HasPrefix(r.URL.Path, prefix) {
			return at(methods, strings.ToLower(r.Method))
		}
	}
	return nil
}

func checkAnswer(r *http.Response, body string) error {
	operation := operationOf(r.Request)
	if operation == nil {
		if r.StatusCode < 400 && strings.HasPrefix(r.Request.URL.Path, "/v1/") {
			return fmt.Errorf("openapi.json lacks %s %s", r.Request.Method, r.Request.URL)
		}
		return nil
	}
	response, kind := at(operation, "responses", strconv.Itoa(r.StatusCode)), r.Header.Get("Content-Type")
	schema := at(response, "content", kind, "schema")
	if response == nil || body != "" && schema == nil {
		return fmt.Errorf("openapi.json lacks %d with %q for %s: %.200s", r.StatusCode, kind, operation["operationId"], body)
	} else if body == "" || kind != "application/json" {
		return nil
	}
	return checkJSON(schema, body)
}

func checkEvent(r *http.Response, name, data string) error {
	schema := at(operationOf(r.Request), "responses", "200", "content", r.Header.Get("Content-Type"), "x-events", name)
	if schema == nil {
		return fmt.Errorf("openapi.json lacks the event %s for %s", name, r.Request.URL)
	}
	return checkJSON(schema, data)
}

func checkJSON(schema object, text string) error {
	var value any
	if err := json.Unmarshal([]byte(text), &value); err != nil {
		return err
	}
	return conforms(schema, value)
}

// conforms is stricter than JSON Schema: every field must be described.
func conforms(schema object, value any) (err error) {
	if all, ok := schema["allOf"].([]any); ok && value != nil {
		return conforms(at(all[0]), value)
	}
	fits := false
	switch value := value.(type) {
	case nil:
		fits = schema["nullable"] == true
	case bool:
		fits = schema["type"] == "boolean"
	case float64:
		fits = schema["type"] == "number" || schema["type"] == "integer" && value == float64(int64(value))
	case string:
		choices, limited := schema["enum"].([]any)
		fits = schema["type"] == "string" && (!limited || slices.Contains(choices, any(value)))
	case []any:
		fits = schema["type"] == "array"
		for _, item := range value {
			err = errors.Join(err, conforms(at(schema, "items"), item))
		}
	case object:
		required, _ := schema["required"].([]any)
		fits = schema["type"] == "object" && !slices.ContainsFunc(required, func(name any) bool { _, ok := value[name.(string)]; return !ok })
		for name, field := range value {
			if schema["properties"] != nil {
				if problem := conforms(at(schema, "properties", name), field); problem != nil {
					err = errors.Join(err, fmt.Errorf("%s: %w", name, problem))
				}
			}
		}
	}
	if !fits {
		return fmt.Errorf("%.200s does not fit openapi.json's %.200s", fmt.Sprint(value), fmt.Sprint(schema))
	}
	return err
}

func TestListingsAreTheCommands(t *testing.T) {
	c, s, g := start(t)
	cell.Write(t, s, "/app/config", "1")
	hold := cell.Lock(t, s, "/db/primary", client.LockOptions{Note: []byte("<a>\xff")})
	got(s.RequestLock(t.Context(), "/db/primary", client.LockOptions{Limit: 2}))(t)
	awaitWaiters(t, s, "/db/primary", 1)
	got(s.Verify(cell.Context(t)))(t)
	for target, command := range map[string]string{
		"/v1/locks": "locks", "/v1/locks/other": "locks /other", "/v1/stat/app/config": "stat /app/config", "/v1/files/app": "ls /app",
		"/v1/holders/db/primary?standing": "holders /db/primary", "/v1/holders/db/primary?waiters": "holders --waiters /db/primary",
		"/v1/history?path=/db&since=1h&action=locked,lost": "history /db",
	} {
		var printed any
		cell.OK(t, json.Unmarshal([]byte(c.MustRun(append(strings.Fields(command), "--json")...)), &printed))
		served := decode[any](g.get(target))
		cell.Expect(t, fmt.Sprint(served) == fmt.Sprint(printed), "%s gives %v, and the command %v", target, served, printed)
	}
	g.get("/v1/status").is(200, `"quorum":true`, `"name":"r1"`)
	g.get("/v1/sessions").is(200, fmt.Sprintf(`"id":%d,`, s.ID()))
	last := g.get("/v1/history?count=1&action=locked,created,written").is(200, `"locked"`)
	g.get("/v1/history?count=1&action=locked,created,written&before="+last.Header.Get("Chubby-Earlier")).is(200, "/app/config")
	g.get("/v1/check?path=/db/primary&exclusive", "Chubby-Sequencer", hold.Sequencer()).is(200, fmt.Sprint(hold.Token()))
	g.get("/v1/check?path=/other", "Chubby-Sequencer", hold.Sequencer()).is(412, "stale_sequencer")
	g.get("/v1/check?path=", "Chubby-Sequencer", hold.Sequencer()).is(400)
	cell.Expect(t, fmt.Sprint(decode[object](g.get("/v1/openapi.json"))) == fmt.Sprint(openAPI()), "another file is served")
}
