package mirror

import (
	"cmp"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"chubby/internal/transfer"
)

// Whatever names a cell or a backup gives, an export writes exactly its tree or fails, and never writes outside its folder.
// That has a link to a folder beside it, and one to a file there.
func FuzzExport(f *testing.F) {
	for _, names := range []string{"a\nb/c\nb/d/", "../beside/new", "a/../../beside/file", "to-folder/new", "to-file", ".git/hooks/x", "a\na/b", "./a\x00\\b"} {
		f.Add(names)
	}
	f.Fuzz(func(t *testing.T, names string) {
		if len(names) > 256 { // each name costs a write to the disk
			return
		}
		tree := transfer.New()
		for line := range strings.SplitSeq(names, "\n") {
			if strings.HasPrefix(line, "/") || strings.Count(line, "..") > 2 { // even a broken export must stay in the test's folder
				return
			}
			name, isDir := strings.CutSuffix(line, "/")
			for n := (transfer.Node{Dir: isDir, Data: []byte(name)}); name != transfer.Top; name = transfer.Parent(name) {
				if n.Dir {
					n.Data = nil
				}
				tree[name], n.Dir = n, true
			}
		}
		top := filepath.Join(t.TempDir(), "top")
		dir, beside := filepath.Join(top, "folder"), filepath.Join(top, "beside")
		if err := cmp.Or(os.MkdirAll(dir, 0o700), os.Mkdir(beside, 0o700), os.WriteFile(beside+"/file", []byte("kept"), 0o600),
			os.Symlink("../beside", dir+"/to-folder"), os.Symlink("../beside/file", dir+"/to-file")); err != nil {
			t.Fatal(err)
		}

		refusal := Export(dir, tree)

		outside, _ := filepath.Glob(top + "/*")
		neighbours, _ := filepath.Glob(beside + "/*")
		if kept, _ := os.ReadFile(beside + "/file"); len(outside) != 2 || len(neighbours) != 1 || string(kept) != "kept" {
			t.Fatalf("outside the folder are %q and %q, and the file there has %q", outside, neighbours, kept)
		}
		if refusal != nil {
			return
		}
		if err := cmp.Or(os.Remove(dir+"/to-folder"), os.Remove(dir+"/to-file")); err != nil {
			t.Fatal(err)
		}
		for _, name := range tree.Names() {
			info, err := os.Lstat(dir + "/" + name)
			data, _ := os.ReadFile(dir + "/" + name)
			if err != nil || !tree[name].Same(transfer.Node{Dir: info.IsDir(), Data: data}) || transfer.Ignored(name) {
				t.Fatalf("%q is exported as %q (%v)", name, data, err)
			}
		}
	})
}
