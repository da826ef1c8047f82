package main

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

var pythonScalars = map[string]string{
	"int": "c_int", "size_t": "c_size_t", "int64_t": "c_int64", "uint8_t": "c_uint8", "uint32_t": "c_uint32",
	"uint64_t": "c_uint64", "chubby_descriptor": "Descriptor", "void": "None",
}

// pythonDeclarations writes bindings/python/src/chubby/_abi.py.
func pythonDeclarations(h *header) (string, error) {
	var out strings.Builder
	var problems []error
	spell := func(v variable) string {
		text, err := h.pythonType(v.cType)
		problems = append(problems, err)
		return text
	}
	fmt.Fprintf(&out, `# %s
"""chubby.h, declared for ctypes. Names lack the header's prefix."""
# ruff: noqa: E501
# fmt: off

from __future__ import annotations

import ctypes
import sys
from ctypes import POINTER, c_char_p, c_int, c_int64, c_size_t, c_uint8, c_uint32, c_uint64, c_void_p
from typing import Any

Descriptor: Any = c_void_p if sys.platform == "win32" else c_int

`, notice)
	for _, c := range h.constants {
		fmt.Fprintf(&out, "%s = %s\n", c.name, c.value)
	}
	for _, s := range h.structs {
		fmt.Fprintf(&out, "\n\nclass %s(ctypes.Structure):\n    _fields_ = (\n", className(s.name))
		for i, field := range s.fields {
			text := spell(field)
			// Bytes that come with a length may hold NULs, where reading a c_char_p would stop.
			if field.text == "const char *" && i+1 < len(s.fields) && strings.HasSuffix(s.fields[i+1].name, "length") {
				text = "c_void_p"
			}
			fmt.Fprintf(&out, "        (%q, %s),\n", field.name, text)
		}
		out.WriteString("    )\n")
	}
	out.WriteString("\n\n# Each function's return type, and then the types of its parameters.\nFUNCTIONS: dict[str, list[Any]] = {\n")
	for _, f := range h.functions {
		if name, public := strings.CutPrefix(f.name, "chubby_"); public {
			types := []string{spell(variable{cType: f.returns})}
			for _, p := range f.params {
				types = append(types, spell(p))
			}
			fmt.Fprintf(&out, "    %q: [%s],\n", name, strings.Join(types, ", "))
		}
	}
	out.WriteString("}\n")
	return out.String(), errors.Join(problems...)
}

func (h *header) pythonType(t cType) (string, error) {
	bytes, constant := t.base == "char" || t.base == "void", strings.HasPrefix(t.text, "const")
	inner, stars := pythonScalars[t.base], t.stars
	switch {
	case bytes && stars > 0 && (constant || stars == 3): // an input, or a list of names
		inner, stars = "c_char_p", stars-1
	case bytes && stars > 0, t.handle: // an address that goes back to the library
		inner, stars = "c_void_p", stars-1
	case slices.Contains(h.enums, t.base):
		inner = "c_int"
	case slices.ContainsFunc(h.structs, func(s structure) bool { return s.name == t.base }):
		inner = className(t.base)
	case inner == "":
		return "", fmt.Errorf("tools/calls/python.go has no ctypes type for %s", t.base)
	}
	return strings.Repeat("POINTER(", stars) + inner + strings.Repeat(")", stars), nil
}

// className turns chubby_lock_options into LockOptions.
func className(cName string) (name string) {
	for word := range strings.SplitSeq(strings.TrimPrefix(cName, "chubby_"), "_") {
		name += strings.ToUpper(word[:1]) + word[1:]
	}
	return name
}
