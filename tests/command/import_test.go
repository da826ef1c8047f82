package command

import (
	"archive/tar"
	"bytes"
	"context"
	"fmt"
	"runtime"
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
		{archive(t, "", many...), "--split imports it in 2 transactions"},
		{"\x1f\x8b\x08\x00", "gzip -dc"},
		{strings.Repeat("plain text", 100), "no tar archive"},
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

func TestASplitImportBringsBackALargeDirectory(t *testing.T) {
	s := newShell(t)
	var many []string
	for i := range 2500 {
		many = append(many, fmt.Sprint("flat/", i))
	}
	expect(t, s.RunWithInput(archive(t, strings.Repeat("x", 5000), many...), "import", "--split", "-", "/app"), 0, "")
	s.commit("/app/z/key", "secret")
	s.MustRun("acl", "/app/z", "--read", "")
	saved := s.MustRun("export", "/app", "-")
	s.MustRun("rm", "-r", "/app")
	s.MustRun("acl", "/app/z", "--clear")

	s.MustRun("quota", "/app", "6MiB")
	expect(t, s.RunWithInput(saved, "import", "--split", "-", "/app"), 64, "1 of 4 transactions were imported")
	same(t, s.exists("/app/flat/0") && !s.exists("/app/z"), true)
	expect(t, s.as("web").Run("cat", "/app/z/key"), 77, "/app/z/key") // the rule has gone ahead of its file
	s.MustRun("quota", "/app", "60MiB")
	expect(t, s.RunWithInput(saved, "import", "--split", "-", "/app"), 0, "")
	same(t, s.MustRun("export", "/app", "-") == saved, true)

	// Few steps can make too many nodes.
	var deep []string
	for i := range 300 {
		deep = append(deep, fmt.Sprint(i, strings.Repeat("/d", 60)))
	}
	expect(t, s.RunWithInput(archive(t, "", deep...), "import", "-", "/deep"), 64, "--split")
	expect(t, s.RunWithInput(archive(t, "", deep...), "import", "--split", "-", "/deep"), 0, "")
}

func TestImportAndExportSayWhatTheyLeaveOut(t *testing.T) {
	s := newShell(t)
	d, _ := s.withDesk()
	s.commit("/app/.git/config", "1", "/app/sub/.chubby", "2")
	saved := s.MustRun("export", "/app", "-")
	s.commit("/copy/.git/extra", "")
	same(t, s.RunWithInput(saved, "import", "--delete", "-", "/copy").Stderr, "")
	same(t, s.MustRun("export", "/copy", "-") == saved, true)

	r := s.RunWithInput(archive(t, "x", ".git/a", ".git/b", "file", "sub/.chubby"), "import", "-", "/plain")
	contains(t, r.Stderr, "left out", ": .git, sub/.chubby\n")
	same(t, words(r.Stdout), "create /plain/ create /plain/file")

	export := func(more ...string) string {
		return s.Run(append([]string{"export", "/plain", d.path("out")}, more...)...).Stderr
	}
	s.MustRun("backup", d.path("backup"))
	same(t, export()+export("--from-backup", d.path("backup")), "")
	for _, ruled := range []string{"/plain", "/plain/file"} {
		s.MustRun("acl", ruled, "--write", "deploy")
		s.MustRun("backup", d.path("backup"))
		contains(t, export(), "has access rules")
		contains(t, export("--from-backup", d.path("backup")), "has access rules")
		s.MustRun("acl", ruled, "--clear")
	}
}

func TestMistakenArgumentsAreExplained(t *testing.T) {
	s := newShell(t)
	d, _ := s.withDesk()
	d.write("in/a", "")
	expect(t, s.Run("import", d.path("in/a"), "/app"), 64, "chubby put")
	expect(t, s.Run("diff", "/app", d.path("none")), 2, "none")
	expect(t, s.Run("import", "/in-the-cell", "./config"), 64, "swapped")
	for _, command := range []string{"export", "sync", "diff"} {
		expect(t, s.Run(command, "./config", "/in-the-cell"), 64, "swapped")
	}
	if runtime.GOOS != "windows" {
		expect(t, s.Run("import", "/in-the-cell", d.path("in")), 1, "swapped")
	}
	expect(t, s.Run("wait", "--timeout", "1s", "/never"), 1, "gave up")
}

// Each file has the access rules of the instant at which it was read, although it is gone a moment later.
func TestExportOfADirectoryThatKeepsChanging(t *testing.T) {
	s := newShell(t)
	var many []string
	for i := range 900 {
		many = append(many, fmt.Sprint("/app/kept/", i), "")
	}
	s.commit(many...)
	s.commit("/app/queue/0", "")
	s.MustRun("acl", "/app/queue", "--read", "worker")
	ctx, stop := context.WithCancel(cell.Context(t))
	defer stop()
	churn := cell.Background(func() (_ any, err error) {
		for i := 0; err == nil; i++ {
			var txn client.Txn
			txn.Delete("/app/queue", true, nil)
			for job := range 20 {
				txn.Write(fmt.Sprint("/app/queue/", i, "-", job), nil, nil)
			}
			_, err = s.session.Commit(ctx, &txn)
		}
		return nil, err
	})
	saved := s.MustRun("export", "/app", "-")
	stop()
	_, _ = churn() // which only the cancel ends
	expect(t, s.RunWithInput(saved, "import", "-", "/copy"), 0, "")
	expect(t, s.as("web").Run("ls", "/copy/queue"), 77, "/copy/queue")
}
