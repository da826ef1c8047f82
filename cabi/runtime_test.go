package main

import (
	"go/version"
	"os"
	"regexp"
	"runtime"
	"strings"
	"testing"
)

func versionIn(t *testing.T, path, pattern string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	match := regexp.MustCompile(pattern).FindSubmatch(text)
	if match == nil {
		t.Fatalf("%s has nothing that matches %s", path, pattern)
	}
	return "go" + string(match[1])
}

// Any change of the version in go.mod fails here. Someone who only builds Chubby may have a later patch release.
func TestReliancesWereCheckedForThisVersionOfGo(t *testing.T) {
	checked := versionIn(t, "../docs/internals.md", `last checked against Go (\d+(?:\.\d+)+)`)
	required := versionIn(t, "../go.mod", `(?m)^go (\S+)`)
	running := strings.Fields(runtime.Version())[0]
	if required != checked || version.Lang(running) != version.Lang(checked) {
		t.Fatalf(`Chubby relies on internals of Go that were last checked against %s, but go.mod names %s and this is %s. `+
			`Go through "The Go runtime" in docs/internals.md, and then change the version there.`, checked, required, running)
	}
}
