package main

import (
	"regexp"
	"slices"
	"strings"
)

// header is what the hand-written C headers declare, in their order. It is read with patterns that know
// chubby.h's style and no more of C; the compiler and test_header.py check the outcome.
type header struct {
	functions []*function // with the private ones of internal.h, whose names start with go_
	structs   []structure
	enums     []string // the types' names
	constants []constant
}

type function struct {
	name    string
	returns cType
	params  []variable
}

type structure struct {
	name   string
	fields []variable
}

type constant struct{ name, value string }

// variable is a parameter or a field.
type variable struct {
	name string
	cType
}

type cType struct {
	text   string // as written, so that a name can follow it directly
	base   string // without const and stars
	stars  int
	handle bool // base is an opaque type, such as chubby_session
}

func (v variable) declaration() string { return v.text + v.name }

var (
	commentPattern    = regexp.MustCompile(`(?s)/\*.*?\*/`)
	functionPattern   = regexp.MustCompile(`(?m)^(?:CHUBBY_API ([^(]+)|(chubby_status go_\w+))\(([^)]*)\);`)
	opaquePattern     = regexp.MustCompile(`typedef struct \w+ (\w+);`)
	structPattern     = regexp.MustCompile(`typedef struct (\w+) \{([^}]*);\s*\}`)
	enumPattern       = regexp.MustCompile(`typedef enum (\w+)`)
	constantPattern   = regexp.MustCompile(`(?:#define CHUBBY_(\w+) \(?|CHUBBY_(\w+) = )(0x[[:xdigit:]]+|-?\d+)`)
	identifierPattern = regexp.MustCompile(`\w+`)
)

func parseHeader(public, private string) *header {
	h, text := new(header), commentPattern.ReplaceAllString(public+private, "")
	var opaque []string
	for _, m := range opaquePattern.FindAllStringSubmatch(text, -1) {
		opaque = append(opaque, m[1])
	}
	for _, m := range functionPattern.FindAllStringSubmatch(text, -1) {
		head := parseVariables(m[1]+m[2], ",", opaque)[0]
		h.functions = append(h.functions, &function{head.name, head.cType, parseVariables(m[3], ",", opaque)})
	}
	for _, m := range structPattern.FindAllStringSubmatch(text, -1) {
		h.structs = append(h.structs, structure{m[1], parseVariables(m[2], ";", opaque)})
	}
	for _, m := range enumPattern.FindAllStringSubmatch(text, -1) {
		h.enums = append(h.enums, m[1])
	}
	for _, m := range constantPattern.FindAllStringSubmatch(text, -1) {
		h.constants = append(h.constants, constant{m[1] + m[2], m[3]})
	}
	return h
}

func parseVariables(list, separator string, opaque []string) (variables []variable) {
	if list == "void" {
		return nil
	}
	for declaration := range strings.SplitSeq(list, separator) {
		declaration = strings.Join(strings.Fields(declaration), " ")
		words := slices.DeleteFunc(identifierPattern.FindAllString(declaration, -1), func(w string) bool { return w == "const" })
		base, name := words[0], words[len(words)-1]
		t := cType{strings.TrimSuffix(declaration, name), base, strings.Count(declaration, "*"), slices.Contains(opaque, base)}
		variables = append(variables, variable{name, t})
	}
	return variables
}

// function returns nil if there is none of that name.
func (h *header) function(name string) *function {
	if i := slices.IndexFunc(h.functions, func(f *function) bool { return f.name == name }); i >= 0 {
		return h.functions[i]
	}
	return nil
}

func (f *function) has(param string) bool {
	return slices.ContainsFunc(f.params, func(p variable) bool { return p.name == param })
}

// subject returns the name of the handle that the function works on, or "" if it has none.
func (f *function) subject() string {
	if len(f.params) > 0 && f.params[0].handle && f.params[0].stars == 1 {
		return f.params[0].name
	}
	return ""
}
