// Package shell is for messages that give a command to run.
package shell

import (
	"os"
	"strings"
	"unicode"
)

// Word quotes text so that it can be pasted into a command line.
func Word(text string) string {
	plain := func(r rune) bool {
		return unicode.IsLetter(r) || unicode.IsDigit(r) || r == os.PathSeparator || strings.ContainsRune("/:._-", r)
	}
	switch {
	case text != "" && strings.TrimFunc(text, plain) == "":
		return text
	case os.PathSeparator == '\\':
		return `"` + text + `"`
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}
