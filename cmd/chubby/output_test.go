package main

import (
	"strconv"
	"strings"
	"testing"
	"unicode"

	"pgregory.net/rapid"
)

func TestEscapeHidesNothingAndLosesNothing(t *testing.T) {
	piece := rapid.OneOf(rapid.String(), rapid.SampledFrom([]string{`\`, `"`, "n", "\xff", "\xc2", "\u202e", "\ufffd", "\x1b"}))
	rapid.Check(t, func(t *rapid.T) {
		text := strings.Join(rapid.SliceOf(piece).Draw(t, "pieces"), "")
		escaped := escape(text)
		if strings.ContainsFunc(escaped, func(r rune) bool { return !unicode.IsGraphic(r) }) {
			t.Fatalf("%q is not printable", escaped)
		}
		if back, err := strconv.Unquote(`"` + strings.ReplaceAll(escaped, `"`, `\"`) + `"`); err != nil || back != text {
			t.Fatalf("%q reads back as %q: %v", escaped, back, err)
		}
	})
}
