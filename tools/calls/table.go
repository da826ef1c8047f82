package main

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// The forms of a call. cabi/calls.go says what each means.
const (
	formSlow    = "slow"
	formInstant = "instant"
	formWaits   = "waits"
	formC       = "c"
	formVerb    = "verb"
)

// call is a row of the table that has a function in Go, with its prototypes.
type call struct {
	form     string
	goName   string
	entry    *function // the C function that enters Go: a slow call's _start form, and nil for a bare verb
	results  []result  // of entry
	closes   bool
	blocking *blockingForm // of a slow call
}

type blockingForm struct {
	*function
	take     string   // the function that takes the operation's result
	takeArgs []string // those that follow the operation
	results  []result
}

// result is a parameter through which a function gives a value.
type result struct {
	name     string
	optional bool
	preset   string // its value after a failure, if that is not zero
}

var (
	tablePattern  = regexp.MustCompile(`(?s)/\*table\n(.*?)\*/`)
	takePattern   = regexp.MustCompile(`^(take\w*)\((.*)\)$`)
	resultPattern = regexp.MustCompile(`^(\w+)(\?)?(?:=(\S+))?$`)
)

// table is the rows read so far.
type table struct {
	header  *header
	calls   []*call
	covered map[string]bool // the C functions that have a row
}

// parseTable returns the calls, or every way in which the table and the headers disagree.
func parseTable(source string, h *header) ([]*call, error) {
	rows := tablePattern.FindStringSubmatch(source)
	if rows == nil {
		return nil, fmt.Errorf("%s has no comment that starts with /*table", tablePath)
	}
	t := &table{header: h, covered: map[string]bool{}}
	var problems []error
	for line := range strings.Lines(rows[1]) {
		if row := strings.Fields(line); len(row) > 0 && row[0] != "#" {
			if err := t.add(row); err != nil {
				problems = append(problems, fmt.Errorf("%s: the row of %s: %w", tablePath, row[0], err))
			}
		}
	}
	for _, f := range h.functions {
		if !t.covered[f.name] {
			problems = append(problems, fmt.Errorf("%s: %s is declared but has no row", tablePath, f.name))
		}
	}
	return t.calls, errors.Join(problems...)
}

func (t *table) add(row []string) (err error) {
	if len(row) == 2 && row[1] == formC {
		_, err := t.cover(row[0])
		return err
	}
	if len(row) < 3 {
		return errors.New("it needs a form and a Go function")
	}
	name, c, details := row[0], &call{form: row[1], goName: row[2]}, row[3:]
	if c.closes = slices.Contains(details, "closes"); c.closes {
		details = slices.DeleteFunc(details, func(word string) bool { return word == "closes" })
	}
	switch c.form {
	case formVerb:
	case formInstant, formWaits:
		if c.entry, err = t.cover(name); err == nil {
			c.results, err = parseResults(c.entry, details)
		}
	case formSlow:
		if c.entry, err = t.cover(name + "_start"); err == nil {
			c.results = []result{{name: "op"}}
			c.blocking, err = t.blockingForm(name, c.entry, strings.Join(details, " "))
		}
	default:
		err = fmt.Errorf("%q is no form", c.form)
	}
	if err == nil {
		t.calls = append(t.calls, c)
	}
	return err
}

// cover returns the prototype of a function that a row accounts for.
func (t *table) cover(name string) (*function, error) {
	f := t.header.function(name)
	switch {
	case f == nil:
		return nil, fmt.Errorf("no header declares %s", name)
	case t.covered[name]:
		return nil, fmt.Errorf("%s has a row already", name)
	}
	t.covered[name] = true
	return f, nil
}

func parseResults(f *function, words []string) (results []result, err error) {
	if f.has("op") && f.subject() != "op" {
		results = append(results, result{name: "op"})
	}
	for _, word := range words {
		m := resultPattern.FindStringSubmatch(word)
		if m == nil || !f.has(m[1]) {
			return nil, fmt.Errorf("%s has no result %s", f.name, word)
		}
		results = append(results, result{m[1], m[2] != "", m[3]})
	}
	for _, p := range f.params {
		// chubby.h promises that a call which fails sets these to NULL.
		listed := slices.ContainsFunc(results, func(r result) bool { return r.name == p.name })
		if p.stars > 1 && !listed && strings.HasPrefix(f.name, "chubby_") && !strings.HasPrefix(p.text, "const") {
			return nil, fmt.Errorf("the result %s is not listed", p.name)
		}
	}
	return results, nil
}

// blockingForm checks that a slow call's parameters are those of its _start form and then those of its take.
func (t *table) blockingForm(name string, start *function, takeCall string) (*blockingForm, error) {
	f, err := t.cover(name)
	if err != nil {
		return nil, err
	}
	inputs := start.params[:max(0, len(start.params)-1)]
	if len(f.params) < len(inputs) || !slices.Equal(f.params[:len(inputs)], inputs) || !start.has("op") {
		return nil, fmt.Errorf("%s must have the inputs of %s, and then op", start.name, name)
	}
	m := takePattern.FindStringSubmatch(cmp.Or(takeCall, "take()"))
	if m == nil {
		return nil, fmt.Errorf("%q is not of the form take_KIND(ARGUMENTS)", takeCall)
	}
	b := &blockingForm{function: f, take: "chubby_op_" + m[1], takeArgs: identifierPattern.FindAllString(m[2], -1)}
	i := slices.IndexFunc(t.calls, func(c *call) bool { return c.entry != nil && c.entry.name == b.take })
	if i < 0 {
		return nil, fmt.Errorf("%s needs a row above this one", b.take)
	}
	take := t.calls[i]
	if len(b.takeArgs) != len(take.entry.params)-1 {
		return nil, fmt.Errorf("%s has other parameters than %s", b.take, takeCall)
	}
	for _, p := range f.params[len(inputs):] {
		if !slices.Contains(b.takeArgs, p.name) {
			return nil, fmt.Errorf("the result %s is not passed to %s", p.name, b.take)
		}
	}
	for _, r := range take.results {
		position := slices.IndexFunc(take.entry.params, func(p variable) bool { return p.name == r.name })
		r.name = b.takeArgs[position-1]
		b.results = append(b.results, r)
	}
	return b, nil
}

var capitalPattern = regexp.MustCompile(`[A-Z]+`)

func (c *call) snakeName() string {
	return strings.ToLower(capitalPattern.ReplaceAllString(c.goName, "_$0"))
}

func (c *call) verb() string     { return "VERB_" + strings.ToUpper(c.snakeName()) }
func (c *call) argsType() string { return c.snakeName() + "_args" }

// args returns the parameters that reach Go in the call's own struct. The others have fields in struct call.
func (c *call) args() []variable {
	if c.entry == nil {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(c.entry.params), func(p variable) bool {
		return p.name == c.entry.subject() || p.name == "timeout_ms" || p.name == "op"
	})
}
