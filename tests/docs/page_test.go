package docs

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"chubby/tests/cell"
)

const root = "../.."

// page is a Markdown file, split into its fenced blocks and the rest.
type page struct {
	prose  string
	blocks []block
}

type block struct {
	language, code string
	line           int // of the opening fence
}

// pageNames lists the README, the guide for contributors and the manual, from the root.
func pageNames(t *testing.T) []string {
	entries, err := os.ReadDir(filepath.Join(root, "docs"))
	cell.OK(t, err)
	names := []string{"README.md", "CONTRIBUTING.md"}
	for _, entry := range entries {
		if strings.HasSuffix(entry.Name(), ".md") {
			names = append(names, "docs/"+entry.Name())
		}
	}
	return names
}

func readPage(t *testing.T, name string) (p page) {
	text, err := os.ReadFile(filepath.Join(root, name))
	cell.OK(t, err)
	var open *block
	var indent string
	for i, line := range strings.Split(strings.ReplaceAll(string(text), "\r\n", "\n"), "\n") {
		before, language, found := strings.Cut(line, "```")
		fence := found && strings.TrimSpace(before) == ""
		switch {
		case fence && open == nil:
			open, indent = &block{language: strings.TrimSpace(language), line: i + 1}, before
		case fence:
			p.blocks, open = append(p.blocks, *open), nil
		case open != nil:
			open.code += strings.TrimPrefix(line, indent) + "\n"
		default:
			p.prose += line + "\n"
		}
	}
	cell.Expect(t, open == nil, "%s has a block that never ends", name)
	return p
}
