package command

import (
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"

	"chubby/client"
	"chubby/tests/cell"
)

func TestSyncRunsItsLinesOnWholeVersions(t *testing.T) {
	s := newShell(t)
	d, tool := s.withDesk()
	d.write("out/mine", "kept")
	s.commit("/tls/cert", "0", "/tls/key", "0")
	p := tool.Spawn("sync", "/tls", d.path("out"), "--check", `! grep -q bad "$CHUBBY_DIR/cert"`,
		"--exec", `test ! -e $D/down && echo "$(cat $D/out/cert) $(cat $D/out/key)" >> $D/seen`)
	d.await("seen", "0 0\n")
	awaitPair := func(value string) {
		t.Helper()
		cell.Eventually(t, "the pair "+value, func() bool { return strings.HasSuffix(d.read("seen"), "\n"+value+" "+value+"\n") })
	}
	for i := range 300 {
		s.commit("/tls/cert", fmt.Sprint(i+1), "/tls/key", fmt.Sprint(i+1))
	}
	awaitPair("300")

	s.commit("/tls/cert", "bad", "/tls/key", "bad")
	awaitText(t, p.Stderr, "--check failed")
	same(t, d.read("out/key"), "300")
	d.write("down", "")
	s.commit("/tls/cert", "good", "/tls/key", "good")
	awaitText(t, p.Stderr, "--exec failed")
	s.commit("/tls/cert", "bad", "/tls/key", "bad") // which must not end the retries for the version that is live
	awaitText(t, p.Stderr, "revision "+s.revision("/tls")+" of /tls: --check failed")
	d.remove("down")
	awaitPair("good")

	s.expireOthers()
	s.Stop()
	same(t, d.read("out/key"), "good")
	awaitText(t, p.Stderr, "/tls may be out of date")
	s.Start()
	s.commit("/tls/cert", "later", "/tls/key", "later")
	awaitPair("later")
	for line := range strings.Lines(d.read("seen")) {
		pair := strings.Fields(line)
		cell.Expect(t, pair[0] == pair[1] && pair[0] != "bad", "--exec saw %q", line)
	}

	s.commit("/tls/mine", "theirs")
	awaitText(t, p.Stderr, "did not make it")
	s.MustRun("rm", "-r", "/tls")
	cell.Eventually(t, "the folder to empty", func() bool { return !d.has("out/key") })
	same(t, d.read("out/mine"), "kept")
	p.Signal(syscall.SIGTERM)
	same(t, p.Wait().Code, 0)
}

func TestSyncOnce(t *testing.T) {
	s := newShell(t)
	d, tool := s.withDesk()
	out := d.path("out")
	s.commit("/app/sub/a", "1")
	same(t, tool.Run("sync", "--once", "/app", out, "--exec", `printf %s "$CHUBBY_REVISION" > $D/revision`), cell.Result{})
	same(t, d.read("revision"), s.revision("/app"))
	s.MustRun("diff", "/app", out)
	s.commit("/app/sub/a", "2")
	expect(t, tool.Run("sync", "--once", "/app", out, "--check", "sleep 100", "--hook-timeout", "0.1"), 1, "took more than")
	expect(t, tool.Run("sync", "--once", "/typo", out), 1, "does not exist")
	expect(t, tool.Run("sync", "/app/sub/a", out), 64, "is a file")
	same(t, d.read("out/sub/a"), "1")
	same(t, parse[object](t, tool.MustRun("sync", "--once", "--json", "/app", out))["kind"], "synced")
	same(t, d.read("out/sub/a"), "2")
}

func TestImportFollowsOnlyLinksWithinTheFolder(t *testing.T) {
	s := newShell(t)
	d, _ := s.withDesk()
	d.write("private", "x")
	d.write("in/a", "1")
	must(t, os.Symlink("a", d.path("in/b")))
	s.MustRun("import", d.path("in"), "/app")
	cell.Reads(t, s.session, "/app/b", "1")
	for target, why := range map[string]string{"../private": "inside the folder", ".": "cannot read", "none": `"c" leads to "none", which does not exist`} {
		must(t, os.Symlink(target, d.path("in/c")))
		expect(t, s.Run("import", d.path("in"), "/app"), 1, why)
		d.remove("in/c")
	}
	d.write("in/.git/config", "a token")
	must(t, os.Symlink(".git", d.path("in/.chubby"))) // which is left out, so that only the link below is judged
	for _, target := range []string{".git/config", ".git", ".chubby/config"} {
		must(t, os.Symlink(target, d.path("in/c")))
		expect(t, s.Run("import", d.path("in"), "/app"), 64, "leads into .git")
		d.remove("in/c")
	}
	must(t, syscall.Mkfifo(d.path("in/c"), 0o600))
	expect(t, s.Run("import", d.path("in"), "/app"), 64, "neither a file nor a directory")
	same(t, s.exists("/app/c"), false)
}

func TestWatchExecAndHoldersFollowOutliveTheirSession(t *testing.T) {
	s := newShell(t)
	watch, holders := s.Spawn("watch", "/app", "--exec", "cat; false"), s.Spawn("holders", "--follow", "--json", "/app")
	awaitText(t, watch.Stdout, `{"path":"/app","exists":false,"files":{},"directories":[],"holders":[]}`+"\n")
	awaitText(t, holders.Stdout, "[]\n")
	s.commit("/app/a", "$(false)", "/app/b", "\xff", "/app/sub/deep", "")
	awaitText(t, watch.Stdout, `"files":{"/app/a":"$(false)","/app/b":"\ufffd"},"files_base64":{"/app/b":"/w=="},"directories":["/app","/app/sub"]`)
	s.expireOthers()
	s.commit("/app/sub/deep", "not watched")
	hold := s.hold("/app", client.LockOptions{Note: []byte("primary")})
	awaitText(t, watch.Stdout, `"note":"primary"`)
	same(t, strings.Count(watch.Stdout(), "\n"), 3)
	awaitText(t, holders.Stdout, `"note":"primary"`)
	must(t, hold.Release(cell.Context(t)))
	awaitText(t, holders.Stdout, "}]\n[]\n")
	s.Stop()
	awaitText(t, watch.Stderr, "/app may be out of date")
	awaitText(t, holders.Stderr, "/app may be out of date")
	s.Start()
	awaitText(t, holders.Stderr, "/app is up to date again")
	contains(t, s.MustRun("watch", "-r", "-n", "1", "/app", "--exec", "cat"), `"/app/sub/deep":"not watched"`)
	contains(t, s.MustRun("watch", "-n", "1", "/app/a", "--exec", "cat"), `"files":{"/app/a":"$(false)"}`)
}
