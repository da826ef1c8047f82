package command

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"chubby/client"
	"chubby/tests/cell"
)

// desk is a folder for a test's files. Hooks know it as $D.
type desk struct {
	t   *testing.T
	dir string
}

// withDesk returns a new desk, and the shell with $D set.
func (s *shell) withDesk() (desk, *cell.Tool) {
	d := desk{s.t, s.TempDir()}
	return d, s.With("D=" + d.dir)
}

func (d desk) path(name string) string { return filepath.Join(d.dir, name) }

func (d desk) read(name string) string {
	text, _ := os.ReadFile(d.path(name))
	return string(text)
}

func (d desk) has(name string) bool {
	_, err := os.Lstat(d.path(name))
	return err == nil
}

func (d desk) write(name, text string) {
	d.t.Helper()
	must(d.t, os.MkdirAll(filepath.Dir(d.path(name)), 0o755))
	must(d.t, os.WriteFile(d.path(name), []byte(text), 0o644))
}

func (d desk) remove(name string) { must(d.t, os.RemoveAll(d.path(name))) }

func (d desk) await(name, text string) {
	d.t.Helper()
	cell.Eventually(d.t, name+" to have "+text, func() bool { return d.has(name) && d.read(name) == text })
}

// names lists all in a folder, with spaces between.
func (d desk) names(folder string) string {
	var names []string
	must(d.t, fs.WalkDir(os.DirFS(d.path(folder)), ".", func(name string, _ fs.DirEntry, err error) error {
		names = append(names, name)
		return err
	}))
	return strings.Join(names[1:], " ")
}

// commit writes paths and contents, given in turn, in one transaction.
func (s *shell) commit(pairs ...string) {
	s.t.Helper()
	var txn client.Txn
	for i := 0; i < len(pairs); i += 2 {
		txn.Write(pairs[i], []byte(pairs[i+1]), nil)
	}
	_, err := s.session.Commit(cell.Context(s.t), &txn)
	must(s.t, err)
}

func (s *shell) exists(path string) bool {
	s.t.Helper()
	exists, err := s.session.Exists(cell.Context(s.t), path)
	must(s.t, err)
	return exists
}

// expireOthers ends every session but the test's own, once there is one.
func (s *shell) expireOthers() {
	s.t.Helper()
	cell.Eventually(s.t, "another session", func() bool { return s.otherSessions() > 0 })
	sessions, err := s.session.Sessions(cell.Context(s.t))
	must(s.t, err)
	for _, other := range sessions {
		if other.ID != s.session.ID() {
			must(s.t, s.session.ExpireSession(cell.Context(s.t), other.ID))
		}
	}
}
