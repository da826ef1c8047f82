package wire

import (
	"iter"
	"path"
	"strings"
	"unicode"
	"unicode/utf8"
)

// CleanPath checks a path and drops its repeated and trailing slashes.
// It allocates nothing for a path that is clean already.
func CleanPath(p string) (string, *Error) {
	switch {
	case len(p) > MaxPathBytes:
		return "", Errorf(Code_LIMIT_EXCEEDED, "the path has %d bytes; the limit is %d", len(p), MaxPathBytes)
	case !strings.HasPrefix(p, "/"):
		return "", Errorf(Code_INVALID_ARGUMENT, "bad path %q: start it with a slash, as in /app/config", p)
	case !utf8.ValidString(p):
		return "", Errorf(Code_INVALID_ARGUMENT, "bad path %q: write it in UTF-8", p)
	case strings.ContainsFunc(p, unicode.IsControl):
		return "", Errorf(Code_INVALID_ARGUMENT, "bad path %q: remove its control characters", p)
	}
	for name := range strings.SplitSeq(p, "/") {
		if name == "." || name == ".." {
			return "", Errorf(Code_INVALID_ARGUMENT, "bad path %q: spell it out without %q", p, name)
		}
		if len(name) > MaxNameBytes {
			return "", Errorf(Code_LIMIT_EXCEEDED, "a name in the path has %d bytes; the limit is %d", len(name), MaxNameBytes)
		}
	}
	return path.Clean(p), nil
}

// Parent returns the directory of a clean path. The root is its own parent.
func Parent(p string) string {
	return p[:max(1, strings.LastIndexByte(p, '/'))]
}

// Join returns the path of a name in a directory.
func Join(dir, name string) string {
	if dir == "/" {
		return dir + name
	}
	return dir + "/" + name
}

// Within reports whether the clean path p is root or lies under it.
func Within(p, root string) bool {
	return root == "/" || strings.HasPrefix(p, root) && (len(p) == len(root) || p[len(root)] == '/')
}

// Depth returns the number of names in a clean path.
func Depth(p string) int {
	if p == "/" {
		return 0
	}
	return strings.Count(p, "/")
}

// Lineage yields the root, and then each directory on the way to a clean path, and that path. It stops at MaxPathDepth.
func Lineage(p string) iter.Seq[string] {
	return func(yield func(string) bool) {
		if !yield("/") {
			return
		}
		for end, depth := 1, 0; end < len(p) && depth < MaxPathDepth; end, depth = end+1, depth+1 {
			name, _, _ := strings.Cut(p[end:], "/")
			if end += len(name); !yield(p[:end]) {
				return
			}
		}
	}
}

// Outermost returns, in their order, those of some clean paths that lie under no other, each once.
func Outermost(paths []string) []string {
	if len(paths) < 2 {
		return paths
	}
	returned := make(map[string]bool, len(paths))
	for _, p := range paths {
		returned[p] = false
	}
	var outermost []string
	for _, p := range paths {
		nested := false
		for above := p; above != "/" && !nested; {
			above = Parent(above)
			_, nested = returned[above]
		}
		if !nested && !returned[p] {
			returned[p], outermost = true, append(outermost, p)
		}
	}
	return outermost
}
