package docs

import (
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"chubby/tests/cell"
)

var (
	linkPattern     = regexp.MustCompile(`(?m)\]\(([^)\s]+)[^)]*\)|^\[[^\]]+\]: +(\S+)`)
	headingPattern  = regexp.MustCompile(`(?m)^#+ +(.*?) *$`)
	notInAnchors    = regexp.MustCompile(`[^\pL\pN _-]`)
	codeSpanPattern = regexp.MustCompile("`[^`]+`")
	testNamePattern = regexp.MustCompile(`\b(?:Test|Fuzz|Benchmark)[A-Z]\w*`)
	testFuncPattern = regexp.MustCompile(`(?m)^func (\w+)\(\w+ \*testing\.`)
)

func TestLinksResolve(t *testing.T) {
	links := 0
	for _, name := range pageNames(t) {
		prose := codeSpanPattern.ReplaceAllString(readPage(t, name).prose, "code")
		for _, match := range linkPattern.FindAllStringSubmatch(prose, -1) {
			links++
			if err := follow(t, name, match[1]+match[2]); err != nil {
				t.Errorf("%s links to %s: %v", name, match[1]+match[2], err)
			}
		}
	}
	cell.Expect(t, links > 0, "no page has a link")
}

// follow checks a link, unless it leads to another host.
func follow(t *testing.T, from, link string) error {
	target, err := url.Parse(link)
	if err != nil || target.IsAbs() {
		return err
	}
	name := from
	if target.Path != "" {
		name = path.Join(path.Dir(from), target.Path)
	}
	if _, err := os.Stat(filepath.Join(root, name)); err != nil {
		return err
	}
	if target.Fragment != "" && !anchors(readPage(t, name))[target.Fragment] {
		return fmt.Errorf("%s has no such heading", name)
	}
	return nil
}

// anchors names a page's headings as GitHub does.
func anchors(p page) map[string]bool {
	found := map[string]bool{}
	for _, heading := range headingPattern.FindAllStringSubmatch(p.prose, -1) {
		plain := strings.ReplaceAll(notInAnchors.ReplaceAllString(strings.ToLower(heading[1]), ""), " ", "-")
		anchor := plain
		for n := 1; found[anchor]; n++ {
			anchor = fmt.Sprintf("%s-%d", plain, n)
		}
		found[anchor] = true
	}
	return found
}

func TestNamedTestsExist(t *testing.T) {
	declared := declaredTests(t)
	for _, name := range pageNames(t) {
		spans := strings.Join(codeSpanPattern.FindAllString(readPage(t, name).prose, -1), " ")
		for _, test := range testNamePattern.FindAllString(spans, -1) {
			if !declared[test] {
				t.Errorf("%s names %s, which does not exist", name, test)
			}
		}
	}
}

// declaredTests finds the tests of every platform and build tag.
func declaredTests(t *testing.T) map[string]bool {
	declared := map[string]bool{}
	tree := os.DirFS(root)
	cell.OK(t, fs.WalkDir(tree, ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && (name == ".git" || name == "build" || name == "dist") {
			return fs.SkipDir
		}
		if err != nil || !strings.HasSuffix(name, "_test.go") {
			return err
		}
		source, err := fs.ReadFile(tree, name)
		for _, match := range testFuncPattern.FindAllSubmatch(source, -1) {
			declared[string(match[1])] = true
		}
		return err
	}))
	return declared
}
