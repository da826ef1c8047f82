// Package cookbook runs the text of docs/cookbook.md against the real programs. That takes `make test-cookbook`.
package cookbook

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"chubby/tests/cell"
)

var (
	headingPattern = regexp.MustCompile(`(?m)^##+ `)
	blockPattern   = regexp.MustCompile("(?ms)^```\\w+\n(.*?)^```$")
)

// recipes returns the files under each heading of the page, by their names.
func recipes(t *testing.T) map[string]map[string]string {
	page, err := os.ReadFile("../../docs/cookbook.md")
	cell.OK(t, err)
	all := map[string]map[string]string{}
	for _, section := range headingPattern.Split(strings.ReplaceAll(string(page), "\r\n", "\n"), -1) {
		heading, _, _ := strings.Cut(section, "\n")
		all[heading] = map[string]string{}
		for _, block := range blockPattern.FindAllStringSubmatch(section, -1) {
			first, text, _ := strings.Cut(block[1], "\n")
			name, named := strings.CutPrefix(first, "# ")
			cell.Expect(t, named, "a block under %q does not begin with its file's name", heading)
			all[heading][name] = text
		}
	}
	return all
}

func TestRecipesAreShort(t *testing.T) {
	total := 0
	for heading, files := range recipes(t) {
		lines := 0
		for _, text := range files {
			lines += len(strings.FieldsFunc(text, func(r rune) bool { return r == '\n' }))
		}
		cell.Expect(t, lines <= 10, "%q has %d lines", heading, lines)
		total += lines
	}
	cell.Expect(t, total > 0, "the page has no recipe")
}
