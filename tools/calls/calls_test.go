package main

import (
	"io/fs"
	"os"
	"strings"
	"testing"
	"testing/fstest"
)

var checkout = os.DirFS("../..")

func read(t *testing.T, path string) string {
	t.Helper()
	text, err := fs.ReadFile(checkout, path)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func TestTheTableMatchesTheHeaderAndTheGeneratedFiles(t *testing.T) {
	files, err := generate(checkout)
	if err != nil {
		t.Fatal(err)
	}
	for path, want := range files {
		if read(t, path) != want {
			t.Errorf("%s is out of date: run make generate", path)
		}
	}
}

func TestDisagreementsAreNamed(t *testing.T) {
	for _, mistake := range []struct{ path, old, new, want string }{
		{headerPath, "chubby_cancel_all(chubby", "chubby_cancel_some(chubby", "chubby_cancel_some is declared but has no row"},
		{headerPath, "chubby_mkdir_start(", "chubby_mkdir_begin(", "no header declares chubby_mkdir_start"},
		{headerPath, "mkdir_start(chubby_session *session, const char *path", "mkdir_start(chubby_session *session, const char *name", "must have the inputs of chubby_mkdir"},
		{headerPath, "uint64_t *holds", "uint64_t *count", "the result count is not passed"},
		{headerPath, "char **principal", "char **name", "chubby_session_principal has no result principal"},
		{headerPath, "uint64_t *id)", "uint64_t *id, char **host)", "the result host is not listed"},
		{headerPath, "uint32_t pid", "pid_t pid", "no ctypes type for pid_t"},
		{tablePath, "take_acl(acl)", "take_acl(acl, count)", "chubby_op_take_acl has other parameters"},
		{tablePath, "take_acl(acl)", "take_lists(acl)", "chubby_op_take_lists needs a row above"},
		{tablePath, "chubby_strerror ", "chubby_version ", "chubby_version has a row already"},
	} {
		sources := fstest.MapFS{}
		for _, path := range []string{tablePath, headerPath, privateHeaderPath} {
			sources[path] = &fstest.MapFile{Data: []byte(read(t, path))}
		}
		sources[mistake.path].Data = []byte(strings.Replace(read(t, mistake.path), mistake.old, mistake.new, 1))
		if _, err := generate(sources); err == nil || !strings.Contains(err.Error(), mistake.want) {
			t.Errorf("with %q for %q: got %v, want %q", mistake.new, mistake.old, err, mistake.want)
		}
	}
}
