package main

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

const cColumns = 100

// verbsHeader writes cabi/verbs.h.
func verbsHeader(calls []*call) string {
	var out strings.Builder
	fmt.Fprintf(&out, "/* %s */\n#ifndef CHUBBY_VERBS_H\n#define CHUBBY_VERBS_H\n\n#include <chubby.h>\n\nenum verb {\n", notice)
	for _, c := range calls {
		fmt.Fprintf(&out, "    %s,\n", c.verb())
	}
	out.WriteString("};\n")
	for _, c := range calls {
		if args := c.args(); len(args) > 0 {
			out.WriteString("\ntypedef struct {\n")
			for _, p := range args {
				fmt.Fprintf(&out, "    %s%s;\n", cmp.Or(numericType(p), p.text), p.name)
			}
			fmt.Fprintf(&out, "} %s;\n", c.argsType())
		}
	}
	out.WriteString("\n#endif\n")
	return out.String()
}

// numericType returns the type in which Go sees a handle or a tag, and "" for any other parameter. These are
// pointers in chubby.h but need not be addresses, and Go's collector aborts when it meets such a pointer.
func numericType(p variable) string {
	if p.handle || p.name == "tag" {
		return "uintptr_t " + strings.Repeat("*", p.stars-1)
	}
	return ""
}

// cFunctions writes bindings/c/src/calls.c.
func cFunctions(calls []*call) string {
	var out strings.Builder
	fmt.Fprintf(&out, "/* %s */\n#include \"internal.h\"\n", notice)
	for _, c := range calls {
		if c.entry != nil {
			writeEntry(&out, c)
		}
		if c.blocking != nil {
			writeBlocking(&out, c)
		}
	}
	return out.String()
}

func writeEntry(out *strings.Builder, c *call) {
	f := c.entry
	writeOpening(out, f, c.results, c.closes && c.blocking == nil)
	fields := []string{".verb = " + c.verb()}
	if f.subject() != "" {
		fields = append(fields, ".handle = (uintptr_t)"+f.subject())
	}
	if f.has("timeout_ms") {
		fields = append(fields, ".timeout_ms = timeout_ms")
	} else if c.form == formWaits {
		fields = append(fields, ".timeout_ms = CHUBBY_FOREVER")
	}
	if f.has("op") && f.subject() != "op" {
		fields = append(fields, ".op = (uintptr_t *)op")
	}
	var values []string
	for _, p := range c.args() {
		if numeric := numericType(p); numeric != "" {
			values = append(values, "("+strings.TrimSpace(numeric)+")"+p.name)
		} else {
			values = append(values, p.name)
		}
	}
	if len(values) > 0 {
		writeList(out, "    "+c.argsType()+" args = {", values, "};")
		fields = append(fields, ".args = &args")
	}
	writeList(out, "    struct call call = {", fields, "};")
	enter := "enter"
	if c.form == formWaits {
		enter = "enter_and_wait"
	} else if f.subject() == "" {
		enter = "enter_unchecked"
	}
	fmt.Fprintf(out, "    return %s(&call);\n}\n", enter)
}

func writeBlocking(out *strings.Builder, c *call) {
	b := c.blocking
	writeOpening(out, b.function, b.results, c.closes)
	var startArgs []string
	for _, p := range c.entry.params[:len(c.entry.params)-1] {
		startArgs = append(startArgs, p.name)
	}
	writeList(out, "    START("+c.entry.name+"(", append(startArgs, "&op"), "));")
	writeList(out, "    return "+b.take+"(", slices.Concat([]string{"await_op(op)"}, b.takeArgs), ");")
	out.WriteString("}\n")
}

// writeOpening writes a function's head and the checks that come before any work.
func writeOpening(out *strings.Builder, f *function, results []result, closes bool) {
	var params []string
	for _, p := range f.params {
		params = append(params, p.declaration())
	}
	out.WriteString("\n")
	writeList(out, f.returns.text+f.name+"(", params, ") {")
	if closes {
		fmt.Fprintf(out, "    if (nothing_to_close(%s))\n        return CHUBBY_OK;\n", f.subject())
	}
	for _, r := range results {
		fmt.Fprintf(out, "    PRESET(%s, %s);\n", r.name, cmp.Or(r.preset, "0"))
	}
	for _, r := range results {
		if !r.optional {
			fmt.Fprintf(out, "    REQUIRE(%s);\n", r.name)
		}
	}
}

// writeList writes items with commas between them, on as few lines as fit.
func writeList(out *strings.Builder, opening string, items []string, closing string) {
	line := opening
	for i, item := range items {
		if i < len(items)-1 {
			item += ","
		} else {
			item += closing
		}
		switch {
		case i == 0:
			line += item
		case len(line)+1+len(item) > cColumns:
			out.WriteString(line + "\n")
			line = strings.Repeat(" ", len(opening)) + item
		default:
			line += " " + item
		}
	}
	out.WriteString(line + "\n")
}
