package web

import (
	"cmp"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"chubby/client"
	"chubby/daemon/config"
	"chubby/internal/shape"
	"chubby/internal/wire"
)

// Query reads a request's parameters. One that is absent gives the zero value. Look at Err after the last.
type Query struct {
	values url.Values
	Err    error // the first fault
}

// ParseQuery refuses parameters that are unknown or repeated, since a misspelt one would be dropped in silence.
func ParseQuery(raw string, known []string) (q Query) {
	if raw == "" {
		return q
	}
	var err error
	if q.values, err = url.ParseQuery(raw); err != nil {
		q.fail(Invalid("bad query: %v; in a path, write ? as %%3F", err))
	}
	for _, name := range slices.Sorted(maps.Keys(q.values)) {
		if !slices.Contains(known, name) {
			q.fail(Invalid("unknown parameter %q: this request takes %s; in a path, write ? as %%3F", name, cmp.Or(strings.Join(known, ", "), "none")))
		} else if len(q.values[name]) > 1 {
			q.fail(Invalid("the parameter %s is given twice", name))
		}
	}
	return q
}

func (q *Query) fail(err error) {
	if q.Err == nil {
		q.Err = err
	}
}

// Has reports whether a parameter is given.
func (q *Query) Has(name string) bool { return q.values.Has(name) }

func parameter[T any](q *Query, name, wanted string, parse func(string) (T, error)) (value T) {
	if q.Has(name) {
		var err error
		if value, err = parse(strings.TrimSpace(q.values.Get(name))); err != nil {
			q.fail(Invalid("the parameter %s takes %s, not %q", name, wanted, q.values.Get(name)))
		}
	}
	return value
}

// Text refuses an empty value, so that a script's unset variable cannot drop a filter.
func (q *Query) Text(name string) string {
	text := q.values.Get(name)
	if q.Has(name) && (text == "" || !utf8.ValidString(text)) {
		q.fail(Invalid("the parameter %s needs a value, in UTF-8", name))
	}
	return text
}

// Path reads a path of the cell.
func (q *Query) Path(name string) string {
	if !q.Has(name) {
		return ""
	}
	path, invalid := wire.CleanPath(q.values.Get(name))
	q.fail(invalid.Err())
	return path
}

// Bool also takes a name alone for true.
func (q *Query) Bool(name string) bool {
	return parameter(q, name, "true or false", func(text string) (bool, error) { return strconv.ParseBool(cmp.Or(text, "true")) })
}

// Number reads a session's ID, or the like.
func (q *Query) Number(name string) uint64 {
	return parameter(q, name, "a whole number", func(text string) (uint64, error) { return strconv.ParseUint(text, 10, 64) })
}

// Count reads a number that fits any int.
func (q *Query) Count(name string) int {
	return int(parameter(q, name, "a whole number", func(text string) (uint64, error) { return strconv.ParseUint(text, 10, 31) }))
}

// Duration reads what the command's flags take.
func (q *Query) Duration(name string) time.Duration {
	return time.Duration(parameter(q, name, "a duration such as 500ms or 12s", func(text string) (d config.Duration, err error) {
		err = d.Set(text)
		return d, err
	}))
}

// HistoryFilters are the parameters that History reads.
var HistoryFilters = []string{"path", "since", "principal", "session", "action", "before"}

// History reads the filters of `chubby history`.
func (q *Query) History() client.HistoryOptions {
	return client.HistoryOptions{
		Path: q.Path("path"), Principal: q.Text("principal"), Session: q.Number("session"), Before: q.Number("before"),
		Since:   parameter(q, "since", "a duration such as 2h, or a time such as 2027-01-31T14:00:00Z", shape.ParseSince),
		Actions: strings.FieldsFunc(q.Text("action"), func(r rune) bool { return r == ',' || r == ' ' }),
	}
}
