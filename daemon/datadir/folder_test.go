package datadir

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"chubby/daemon/config"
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
		f, err := Open(dir)
		must(t, err)
		f.Close()
		got, _ := os.ReadFile(f.path(memberDir, "content"))
		if string(got) != test.want || exists(f.path(stagingDir)) || exists(f.path(replacedDir)) {
			t.Errorf("%v became %q", test.found, got)
		}
	}
}

func TestAFailedInstallLeavesNothing(t *testing.T) {
	root := t.TempDir()
	f, err := Create(filepath.Join(root, "new", "data"))
	must(t, err)
	full := errors.New("no space")
	err = f.Install(config.Default(), func(dir MemberDir) error {
		return errors.Join(os.WriteFile(dir.path("part"), nil, 0o600), full)
	})
	f.Close()
	if left, _ := os.ReadDir(root); !errors.Is(err, full) || len(left) > 0 {
		t.Errorf("got %v, and %v is left", err, left)
	}
}

func TestInstallSavesSettingsAndKeepsAFileThatSaysTheSame(t *testing.T) {
	dir, want := t.TempDir(), config.Default()
	want.LogLevel = "warn"
	install := func() {
		f, err := OpenOrCreate(dir)
		must(t, err)
		defer f.Close()
		must(t, f.Install(want, func(MemberDir) error { return nil }))
	}
	install()
	if got, err := LoadSettings(dir); err != nil || !got.Equal(want) {
		t.Errorf("got %+v (%v)", got, err)
	}
	const edited = "log_level = 'warn' # the operator's comment"
	must(t, os.WriteFile(filepath.Join(dir, SettingsFile), []byte(edited), 0o600))
	install()
	if got, _ := os.ReadFile(filepath.Join(dir, SettingsFile)); string(got) != edited {
		t.Errorf("the file became %q", got)
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
