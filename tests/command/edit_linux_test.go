package command

import (
	"os"
	"regexp"
	"testing"

	"chubby/tests/cell"
)

func TestEdit(t *testing.T) {
	s := newShell(t)
	const path = "/app/$(false) it's.toml"
	edit := func(script string) cell.Result {
		return s.With("VISUAL=", `EDITOR=sh -c "$SCRIPT"`, "SCRIPT="+script, "CHUBBY="+s.Binary, "FILE="+path).Run("edit", path)
	}
	kept := func(r cell.Result) string {
		text, err := os.ReadFile(regexp.MustCompile(`kept in (.*\.toml)`).FindStringSubmatch(r.Stderr)[1])
		must(t, err)
		return string(text)
	}
	expect(t, edit("true"), 0, "unchanged")
	same(t, s.exists(path), false)
	expect(t, edit(`echo one > "$0"`), 0, "")
	expect(t, edit(`echo two >> "$0"`), 0, "")
	cell.Reads(t, s.session, path, "one\ntwo\n")

	r := edit(`echo mine > "$0"; exit 1`)
	expect(t, r, 1, "nothing was written")
	same(t, kept(r), "mine\n")
	r = edit(`echo mine too > "$0"; "$CHUBBY" put "$FILE" theirs`)
	expect(t, r, 1, "while you edited it")
	same(t, kept(r), "mine too\n")
	cell.Reads(t, s.session, path, "theirs")
	expect(t, s.Run("edit", "/app"), 64, "directory")

	s.MustRun("acl", "/app", "--write", "another")
	expect(t, s.as("reader").With("VISUAL=false").Run("edit", path), 77, "write")
	_, err := s.session.Register(cell.Context(t), "/web/a", nil)
	must(t, err)
	expect(t, s.With("VISUAL=false").Run("edit", "/web/a"), 77, "ephemeral")
}
