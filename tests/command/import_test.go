package command

import (
	"archive/tar"
	"bytes"
	"fmt"
	"slices"
	"strings"
	"testing"

	"chubby/client"
	"chubby/tests/cell"
)

func (s *shell) revision(path string) string {
	s.t.Helper()
	tree, err := s.session.ReadTree(cell.Context(s.t), path)
	must(s.t, err)
	return fmt.Sprint(tree.Revision)
}

func words(text string) string { return strings.Join(strings.Fields(text), " ") }

func TestImportDiffAndExport(t *testing.T) {
	s := newShell(t)
	d, _ := s.withDesk()
	for name, text := range map[string]string{"a": "one\ntwo\n", "sub/b": "\x00\xff", ".git/HEAD": "", "sub/.git": "", ".gitignore": ""} {
		d.write("in/"+name, text)
	}
	in := d.path("in")
	const made = "create /app/ create /app/.gitignore create /app/a create /app/sub/ create /app/sub/b"
	same(t, words(s.MustRun("import", "--dry-run", in, "/app")), made)
	same(t, s.exists("/app"), false)
	same(t, words(s.MustRun("import", "--if-revision", "0", in, "/app")), made)
	first := s.revision("/app")
	same(t, s.MustRun("import", in, "/app")+s.MustRun("diff", "/app", in), "")
	same(t, s.revision("/app"), first)

	_, err := s.session.Create(cell.Context(t), "/app/live/a", nil, client.CreateOptions{Ephemeral: true})
	must(t, err)
	s.commit("/app/old/x", "", "/app/a", "one\n\x1b[2J\n")
	r := s.Run("diff", "/app", in)
	same(t, r.Code, 1)
	contains(t, r.Stdout, "delete /app/old/\n", "update /app/a\n--- a/a\n+++ b/a\n", " one\n-\\x1b[2J\n+two\n")
	same(t, fmt.Sprint(parse[object](t, s.Run("diff", "--json", "/app", in).Stdout)["revision"]), s.revision("/app"))
	expect(t, s.Run("import", "--if-revision", first, in, "/app"), 1, "not "+first)
	same(t, words(s.MustRun("import", in, "/app")), "update /app/a")
	same(t, words(s.MustRun("import", "--delete", in, "/app")), "delete /app/old/ delete /app/old/x")
	same(t, s.exists("/app/live/a"), true)

	same(t, words(s.MustRun("export", "/app", d.path("out"))), "revision "+s.revision("/app"))
	same(t, d.names("out"), ".gitignore a live sub sub/b")
	same(t, d.read("out/sub/b"), "\x00\xff")
	expect(t, s.Run("export", "/none", d.path("none")), 1, "does not exist")
	expect(t, s.Run("export", "/app/a", d.path("none")), 64, "is a file")

	d.remove("in/sub")
	d.write("in/sub", "now a file")
	d.remove("in/a")
	d.write("in/a/inner", "now a directory")
	expect(t, s.Run("import", in, "/app"), 1, "--delete replaces it")
	s.MustRun("import", "--delete", in, "/app")
	cell.Reads(t, s.session, "/app/sub", "now a file")
	cell.Reads(t, s.session, "/app/a/inner", "now a directory")
	d.write("in/live", "")
	expect(t, s.Run("import", "--delete", in, "/app"), 1, "ephemeral")
}

// archive makes a tar stream of files with the same contents.
func archive(t *testing.T, contents string, names ...string) string {
	var out bytes.Buffer
	w := tar.NewWriter(&out)
	for _, name := range names {
		must(t, w.WriteHeader(&tar.Header{Name: name, Size: int64(len(contents))}))
		_, err := w.Write([]byte(contents))
		must(t, err)
	}
	must(t, w.Close())
	return out.String()
}

func TestImportIsOneTransactionOrNothing(t *testing.T) {
	s := newShell(t)
	s.commit("/app/kept", "")
	before := s.revision("/app")
	var many []string
	for i := range 1000 {
		many = append(many, fmt.Sprint("dir", i%10, "/", i))
	}
	whole := archive(t, "x", "a", "b")
	for _, bad := range []struct{ input, message string }{
		{"", "empty"},
		{whole[:1024], "cut short"},
		{archive(t, "", many...), "1001 steps"},
		{archive(t, strings.Repeat("x", 1<<20), many[:5]...), "4 MiB"},
		{archive(t, strings.Repeat("x", 1<<20+1), "big"), "1 MiB"},
		{archive(t, "", "a", "../b"), "leads out"},
		{archive(t, "", "a", "a/b"), "both a file and a directory"},
		{archive(t, "", "a", "b\nc"), "control"},
	} {
		expect(t, s.RunWithInput(bad.input, "import", "--delete", "-", "/app"), 64, bad.message)
	}
	s.commit("/shut/z", "")
	s.MustRun("acl", "/shut/z", "--write", "")
	guest := s.cell.With("CHUBBY_CREDENTIALS=" + s.cell.Issue("guest", false))
	expect(t, guest.RunWithInput(archive(t, "x", "a", "z"), "import", "-", "/shut"), 77, "/shut/z")
	same(t, s.exists("/shut/a"), false)
	s.MustRun("acl", "/shut/z", "--read", "")
	expect(t, guest.Run("export", "/shut", "-"), 77, "may not read all")
	same(t, s.revision("/app"), before)

	// The limit is on the changes, not on the tree.
	expect(t, s.RunWithInput(archive(t, "", many[:999]...), "import", "-", "/app"), 0, "")
	expect(t, s.RunWithInput(archive(t, "", many...), "import", "--delete", "-", "/app"), 0, "")
	same(t, s.exists("/app/dir9/999") && !s.exists("/app/kept"), true)
}

func TestADeletedSubtreeComesBackWithItsAccessRules(t *testing.T) {
	s := newShell(t)
	d, _ := s.withDesk()
	s.commit("/app/open", "1", "/app/secret/key", "2", "/app/secret/public", "3", "/other", "old")
	s.MustRun("mkdir", "/app/empty")
	s.MustRun("acl", "-R", "/app", "--write", "deploy")
	s.MustRun("acl", "-R", "/app/secret", "--read", "")
	s.MustRun("acl", "/app/secret/public", "--read", "*", "--admin", "ops")
	describe := func() (all []string) {
		for _, path := range append(strings.Fields(s.MustRun("ls", "-R", "/app")), "/app") {
			all = append(all, path, s.MustRun("acl", path))
		}
		return all
	}
	before, live := describe(), s.MustRun("export", "/app", "-")
	s.MustRun("backup", d.path("backup"))
	s.MustRun("rm", "-r", "/app")
	s.commit("/other", "new")

	saved := toolAlone(t).MustRun("export", "/app", "-", "--from-backup", d.path("backup"))
	same(t, saved == live, true)
	expect(t, s.RunWithInput(saved, "import", "-", "/app"), 0, "")
	cell.Expect(t, slices.Equal(describe(), before), "got %q; want %q", describe(), before)
	cell.Reads(t, s.session, "/app/secret/key", "2")
	cell.Reads(t, s.session, "/other", "new")
	same(t, s.RunWithInput(saved, "import", "-", "/app"), cell.Result{})

	s.MustRun("acl", "-R", "/app/secret", "--read", "*")
	expect(t, s.RunWithInput(saved, "import", "-", "/app"), 0, "")
	cell.Expect(t, slices.Equal(describe(), before), "got %q; want %q", describe(), before)
	expect(t, s.Run("export", "/none", "-", "--from-backup", d.path("backup")), 1, "in the backup")

	// Whoever may not set lists can still copy a subtree whose lists need no setting.
	s.commit("/plain/a", "1")
	guest := s.cell.With("CHUBBY_CREDENTIALS=" + s.cell.Issue("guest", false))
	expect(t, guest.RunWithInput(guest.MustRun("export", "/plain", "-"), "import", "-", "/new/copy"), 0, "")
}

func TestLongListing(t *testing.T) {
	s := newShell(t)
	s.commit("/app/a", "12345", "/app/sub/b", "")
	_, err := s.session.Create(cell.Context(t), "/app/live", nil, client.CreateOptions{Ephemeral: true})
	must(t, err)
	lines := strings.Split(s.MustRun("ls", "-l", "/app"), "\n")
	for i, want := range []string{"TYPE SIZE BY NAME", "file 5 admin a", "ephemeral 0 admin live", "directory 0 admin sub/"} {
		same(t, strings.Join(slices.Delete(strings.Fields(lines[i]), 2, 4), " "), want)
	}
	entry := parse[[]object](t, s.MustRun("ls", "-l", "--json", "/app/a"))[0]
	same(t, fmt.Sprint(entry["stat"]), fmt.Sprint(parse[object](t, s.MustRun("stat", "--json", "/app/a"))))
}

func TestImportOverridesRulesThatHaveOutlastedTheirNodes(t *testing.T) {
	s := newShell(t)
	s.commit("/app/dir/key", "1")
	s.MustRun("acl", "/app", "--read", "app")
	saved := s.MustRun("export", "/app", "-")
	s.MustRun("acl", "/app/dir", "--read", "*")
	s.MustRun("rm", "-r", "/app")
	expect(t, s.RunWithInput(saved, "import", "-", "/app"), 0, "")
	expect(t, s.as("web").Run("cat", "/app/dir/key"), 77, "/app/dir/key")
}
