package wire

import (
	"slices"
	"strings"
	"testing"
	"unicode/utf8"
)

func TestCleanPath(t *testing.T) {
	for path, want := range map[string]string{"/": "/", "///": "/", "//a//b/": "/a/b", "/é ü/...": "/é ü/...", `/a\b/.c`: `/a\b/.c`} {
		if got, err := CleanPath(path); got != want || err != nil {
			t.Errorf("%q gives %q, %v; want %q", path, got, err, want)
		}
	}
	for _, path := range []string{"", "a", " /a", "/a/.", "/a/../b", "/a\n", "/a\x00", "/\u0085", "/\xff"} {
		if _, err := CleanPath(path); err.GetCode() != Code_INVALID_ARGUMENT {
			t.Errorf("%q gives the error %v", path, err)
		}
	}
}

func TestWithinGoesByWholeNames(t *testing.T) {
	for paths, want := range map[[2]string]bool{
		{"/", "/"}: true, {"/a", "/"}: true, {"/a", "/a"}: true, {"/a/b", "/a"}: true, {"/ab", "/a"}: false, {"/a", "/a/b"}: false, {"/", "/a"}: false,
	} {
		if Within(paths[0], paths[1]) != want {
			t.Errorf("Within%q is not %v", paths, want)
		}
	}
}

func FuzzCleanPath(f *testing.F) {
	for _, path := range []string{"/", "//a/b/", "/a/../b", "/\xff", "/" + strings.Repeat("n", MaxNameBytes+1)} {
		f.Add(path)
	}
	f.Fuzz(func(t *testing.T, path string) {
		cleaned, err := CleanPath(path)
		if err != nil {
			if !utf8.ValidString(err.Message) || strings.Contains(err.Message, "\n") {
				t.Fatalf("the error is no line of text: %q", err.Message)
			}
			return
		}
		if again, err := CleanPath(cleaned); err != nil || again != cleaned {
			t.Fatalf("%q is cleaned again to %q, %v", cleaned, again, err)
		}
		parent, name := Parent(cleaned), cleaned[strings.LastIndexByte(cleaned, '/')+1:]
		if Join(parent, name) != cleaned || !Within(cleaned, parent) {
			t.Fatalf("%q is not %q in %q", cleaned, name, parent)
		}
	})
}

func TestOutermost(t *testing.T) {
	if got := Outermost([]string{"/a/b/c", "/a-", "/a", "/b/c", "/a-", "/a/b"}); !slices.Equal(got, []string{"/a-", "/a", "/b/c"}) {
		t.Errorf("got %q", got)
	}
}
