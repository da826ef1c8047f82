package fsutil

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"testing"
)

func wantOnly(t *testing.T, path, want string) {
	t.Helper()
	got, err := os.ReadFile(path)
	if all, _ := os.ReadDir(filepath.Dir(path)); err != nil || string(got) != want || len(all) != 1 {
		t.Errorf("got %q (%v) among %v, want %q alone", got, err, all, want)
	}
}

func TestWriteFileReusesWhatACrashLeft(t *testing.T) {
	path := filepath.Join(t.TempDir(), "file")
	err := errors.Join(WriteFile(path, []byte("old")), os.WriteFile(path+TempSuffix, []byte("half of something long"), 0o600), WriteFile(path, []byte("new")))
	if err != nil {
		t.Fatal(err)
	}
	wantOnly(t, path, "new")
}

func TestAFailedWriteLeavesTheOldFile(t *testing.T) {
	path, broken := filepath.Join(t.TempDir(), "file"), errors.New("broken")
	for _, step := range []struct {
		text   string
		result error
	}{{"first", nil}, {"second", nil}, {"half", broken}} {
		err := WriteSecret(path, func(w io.Writer) error {
			_, err := io.WriteString(w, step.text)
			return errors.Join(err, step.result)
		})
		if !errors.Is(err, step.result) {
			t.Fatalf("%s: got %v", step.text, err)
		}
	}
	wantOnly(t, path, "second")
}
