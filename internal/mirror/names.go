package mirror

import (
	"fmt"
	"path/filepath"
	"runtime"
	"strings"

	"chubby/internal/transfer"
	"chubby/internal/wire"
)

// checkNames refuses the names that a folder cannot have. Those that a file system takes for one another, by case
// or otherwise, are found when the second is created. It passes over the names of checked, which may be nil.
func checkNames(t, checked transfer.Tree) error {
	for name := range t {
		if _, known := checked[name]; known || name == transfer.Top {
			continue
		}
		if transfer.Ignored(name) {
			return refuse(name, "git or chubby would take it for its own")
		}
		if _, err := filepath.Localize(name); err != nil || runtime.GOOS == "windows" && changedByWindows(name) {
			return refuse(name, "this system would take it for something else")
		}
	}
	return nil
}

// changedByWindows reports whether a name has a wildcard, an end that Windows drops, or the form of another name's
// short alias, such as GIT~1.
func changedByWindows(name string) bool {
	last := name[strings.LastIndexByte(name, '/')+1:]
	stem, _, _ := strings.Cut(last, ".")
	unnumbered := strings.TrimRight(stem, "0123456789")
	alias := len(stem) <= 8 && unnumbered != stem && strings.HasSuffix(unnumbered, "~")
	return alias || strings.ContainsAny(last, `<>"|?*`) || strings.HasSuffix(last, ".") || strings.HasSuffix(last, " ")
}

func refuse(name, why string) error {
	return wire.Errorf(wire.Code_INVALID_ARGUMENT, "cannot write %q: %s; rename it in the cell", name, why)
}

func notOurs(name string) error {
	return fmt.Errorf("%q is in the way, and chubby sync did not make it; move it out of the folder", name)
}
