package command

import (
	"fmt"
	"strings"
	"testing"

	"chubby/client"
	"chubby/tests/cell"
)

func TestFiles(t *testing.T) {
	s := newShell(t)
	exact := "\x00\xff\r\n" + strings.Repeat("x", 1<<20-4)
	expect(t, s.RunWithInput(exact, "put", "/app/deep/blob"), 0, "")
	if s.MustRun("cat", "/app/deep/blob") != exact {
		t.Fatal("cat changed the bytes")
	}
	expect(t, s.RunWithInput("unread", "put", "/app/empty", ""), 0, "")
	same(t, s.MustRun("cat", "/app/empty"), "")

	same(t, s.MustRun("ls", "/app/"), "deep/\nempty\n")
	same(t, s.MustRun("ls", "-R"), "/app/\n/app/deep/\n/app/deep/blob\n/app/empty\n")
	same(t, s.MustRun("ls", "/app/empty"), "empty\n")
	same(t, parse[[]object](t, s.MustRun("ls", "--json", "/app"))[0]["is_dir"], any(true))
	contains(t, s.MustRun("stat", "/app/deep/blob"), "file", "1048576")

	s.MustRun("mkdir", "/new/dir")
	same(t, s.MustRun("ls", "--json", "/new/dir"), "[]\n")
	s.MustRun("mkdir", "-p", "/new/dir")
	expect(t, s.Run("mkdir", "-p", "/app/empty"), 1, "/app/empty")
	expect(t, s.Run("rm", "/app"), 1, "/app")
	s.MustRun("rm", "-r", "/app")
	for _, command := range []string{"cat", "stat", "ls", "rm", "du"} {
		expect(t, s.Run(command, "/app"), 1, "/app")
	}
	s.MustRun("rm", "-f", "/app")
	same(t, s.otherSessions(), 0)
}

func TestPutWithADash(t *testing.T) {
	s := newShell(t)
	for line, want := range map[string]string{"/p -": "input", "-- /p -": "input", "/p -- -": "-", "/p -- -1": "-1"} {
		expect(t, s.RunWithInput("input", strings.Fields("put "+line)...), 0, "")
		same(t, s.MustRun("cat", "/p"), want)
	}
}

func TestConditions(t *testing.T) {
	s := newShell(t)
	generation := fmt.Sprint(parse[object](t, s.MustRun("put", "--json", "--if-generation", "0", "/f", "one"))["generation"])
	same(t, fmt.Sprint(parse[object](t, s.MustRun("stat", "--json", "/f"))["generation"]), generation)
	expect(t, s.Run("put", "--if-generation", "0", "/f", "no"), 1, "/f")
	s.MustRun("put", "--if-generation", generation+"\r\n", "/f", "two")
	expect(t, s.Run("rm", "--if-generation", generation, "/f"), 1, "/f")

	hold := s.hold("/l", client.LockOptions{Shared: true})
	same(t, s.MustRun("check", "--path", "/l", hold.Sequencer()+"\n"), fmt.Sprintln(hold.Token()))
	expect(t, s.Run("check", "--path", "/other", hold.Sequencer()), 1, "/other")
	expect(t, s.Run("check", "-x", hold.Sequencer()), 1, "")
	s.MustRun("put", "--sequencer", hold.Sequencer(), "/f", "three")
	must(t, hold.Release(cell.Context(t)))
	expect(t, s.Run("check", hold.Sequencer()), 1, "")
	expect(t, s.Run("put", "--sequencer", hold.Sequencer(), "/f", "no"), 1, "")
	expect(t, s.Run("rm", "--sequencer", hold.Sequencer(), "/f"), 1, "")
	same(t, s.MustRun("cat", "/f"), "three")
}

func TestWatch(t *testing.T) {
	s := newShell(t)
	text, lines := s.Spawn("watch", "-r", "-n", "2", "/w"), s.Spawn("watch", "--json", "-n", "1", "/w")
	awaitText(t, text.Stderr, "watching")
	awaitText(t, lines.Stderr, "watching")
	s.MustRun("put", "/w", "1")
	awaitText(t, text.Stdout, "created")
	same(t, parse[object](t, lines.Wait().Stdout)["kind"], any("created"))
	s.MustRun("rm", "/w")
	same(t, text.Wait().Stdout, "created /w\ndeleted /w\n")
}

func TestWatchDoesNotCountAFailOver(t *testing.T) {
	t.Parallel()
	c := cell.Start(t, cell.Options{Replicas: 3})
	watch := c.Spawn("watch", "-n", "1", "/w")
	awaitText(t, watch.Stderr, "watching")
	c.Master().Kill()
	awaitText(t, watch.Stdout, "failover")
	c.MustRun("put", "/w", "1")
	result := watch.Wait()
	expect(t, result, 0, "")
	contains(t, result.Stdout, "created /w\n")
}

func TestAccessLists(t *testing.T) {
	s := newShell(t)
	web := s.cell.With("CHUBBY_CREDENTIALS=" + s.cell.Issue("web", false))
	s.MustRun("put", "/closed/f", "v")
	s.MustRun("put", "/open/f", "v")
	s.MustRun("acl", "/closed", "--read", "a, b", "--read", "c@*", "--write", "")
	same(t, fmt.Sprint(parse[object](t, s.MustRun("acl", "--json", "/closed"))["write"]), "[]")
	contains(t, s.MustRun("acl", "/closed"), "a,b,c@*")
	expect(t, web.Run("put", "/closed/g", "v"), 77, "/closed")
	expect(t, web.Run("lock", "/closed/l", "true"), 77, "/closed")
	expect(t, web.Run("invite", "agent"), 77, "")

	partial := web.Run("ls", "-R", "/")
	expect(t, partial, 77, "/closed")
	same(t, partial.Stdout, "/closed/\n/open/\n/open/f\n")
}

func TestUsersTextStaysText(t *testing.T) {
	s := newShell(t)
	s.hold("/a\u202eb", client.LockOptions{Note: []byte("é\x1b[2J\n\t\\n\xff")})
	table := s.MustRun("locks")
	contains(t, table, `/a\u202eb`, `é\x1b[2J\n\t\\n\xff`)
	same(t, strings.Count(table, "\n"), 2)
	holder := parse[[]struct {
		Bytes []byte `json:"note_base64"`
	}](t, s.MustRun("holders", "--json", "/a\u202eb"))[0]
	same(t, string(holder.Bytes), "é\x1b[2J\n\t\\n\xff")
}

func TestCompletionOfPaths(t *testing.T) {
	s := newShell(t)
	for _, path := range []string{"/app/config", "/app/conf.d/x", "/app/con$(id)", "/app/mode"} {
		s.MustRun("put", path, "v")
	}
	s.hold("/jobs/report", client.LockOptions{})
	for line, want := range map[string]string{
		"cat /app/con":   "/app/conf.d/\n/app/config\n:6\n",
		"cat ":           "/app/\n:6\n",
		"lock /":         "/app/\n/jobs/\n:6\n",
		"holders /jobs/": "/jobs/report\n:4\n",
	} {
		same(t, s.MustRun(strings.Split("__complete "+line, " ")...), want)
	}
}
