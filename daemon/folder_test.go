package daemon

import (
	"errors"
	"os"
	"path/filepath"
	"testing"
)

func TestAnInterruptedSwapLeavesOneWholeMember(t *testing.T) {
	for _, test := range []struct {
		found map[string]string
		want  string
	}{
		{map[string]string{memberDir: "old", stagingDir: "half"}, "old"},
		{map[string]string{replacedDir: "old", stagingDir: "new"}, "new"},
		{map[string]string{replacedDir: "old", memberDir: "new"}, "new"},
		{map[string]string{replacedDir: "old"}, "old"},
	} {
		dir := t.TempDir()
		for name, content := range test.found {
			must(t, os.Mkdir(filepath.Join(dir, name), 0o700))
			must(t, os.WriteFile(filepath.Join(dir, name, "content"), []byte(content), 0o600))
		}
		f, err := openFolder(dir)
		must(t, err)
		f.close()
		got, _ := os.ReadFile(f.path(memberDir, "content"))
		if string(got) != test.want || exists(f.path(stagingDir)) || exists(f.path(replacedDir)) {
			t.Errorf("%v became %q", test.found, got)
		}
	}
}

func TestAFailedInstallLeavesNothing(t *testing.T) {
	root := t.TempDir()
	f, err := newFolder(filepath.Join(root, "new", "data"))
	must(t, err)
	full := errors.New("no space")
	err = f.install(DefaultSettings(), func(dir string) error {
		return errors.Join(os.WriteFile(filepath.Join(dir, "part"), nil, 0o600), full)
	})
	f.close()
	if left, _ := os.ReadDir(root); !errors.Is(err, full) || len(left) > 0 {
		t.Errorf("got %v, and %v is left", err, left)
	}
}
