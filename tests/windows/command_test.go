//go:build wine

package windows

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"chubby/client"
	"chubby/tests/cell"
)

// commandOfNewCell returns chubby.exe with an administrator's credentials, and a session beside it.
func commandOfNewCell(t *testing.T) (program, *client.Session) {
	t.Parallel()
	c := cell.Start(t, cell.Options{Replicas: 1})
	return built(t, "chubby.exe").with("CHUBBY_CREDENTIALS=" + onWindows(c.Credentials)), c.Connect(client.Options{})
}

func writeBatch(t *testing.T, path, text string) string {
	t.Helper()
	cell.OK(t, os.MkdirAll(filepath.Dir(path), 0o700))
	cell.OK(t, os.WriteFile(path, []byte(strings.ReplaceAll("@echo off\n"+text+"\n", "\n", "\r\n")), 0o700))
	return onWindows(path)
}

func TestArgumentsOfABatchFileStayText(t *testing.T) {
	chubby, _ := commandOfNewCell(t)
	dir := filepath.Join(t.TempDir(), "R & D")
	const show = "echo [%1] [%2]\nexit /b 3"
	bat, cmd := writeBatch(t, filepath.Join(dir, "one.bat"), show), writeBatch(t, filepath.Join(dir, "two.CMD"), show)
	for _, script := range []string{bat, cmd, strings.TrimSuffix(bat, ".bat")} {
		chubby.exits(3, `["a&ver"] [last]`, "lock", "/job", script, "a&ver", "last")
	}
	for argument, want := range map[string]string{
		`C:\plain\`: `C:\plain\`, "": `""`, "a b": `"a b"`, "a|b>c": `"a|b>c"`, "a,b=c": `"a,b=c"`, "!OS!": `"!OS!"`, `C:\a b\`: `"C:\a b\\"`,
	} {
		chubby.exits(3, "["+want+"] [last]", "lock", "/job", bat, argument, "last")
	}
	for _, argument := range []string{`a"&ver`, "%OS%", "a\nver"} {
		output := chubby.exits(126, "as text", "lock", "/job", bat, argument)
		cell.Expect(t, output == "", "the batch file ran with %q: %s", argument, output)
	}
	chubby.exits(127, "use -c", "lock", "/job", "echo", "hello")
	chubby.exits(127, "cannot run", "lock", "/job", onWindows(filepath.Join(dir, "missing.bat")))
}

// A shortcut's program is a child of explorer.exe. A copy of the command plays that part.
func TestTheCommandRunsFromAShortcut(t *testing.T) {
	chubby, s := commandOfNewCell(t)
	image, err := os.ReadFile(chubby.path)
	cell.OK(t, err)
	explorer := chubby
	explorer.path = filepath.Join(t.TempDir(), "explorer.exe")
	cell.OK(t, os.WriteFile(explorer.path, image, 0o700))
	explorer.exits(0, "", "lock", "/job", onWindows(chubby.path), "put", "/ran", "yes")
	cell.Reads(t, s, "/ran", "yes")
}

func TestABrokenPipeEndsTheCommandQuietly(t *testing.T) {
	chubby, s := commandOfNewCell(t)
	cell.Write(t, s, "/f", "text")
	reader, writer, err := os.Pipe()
	cell.OK(t, err)
	defer writer.Close()
	cell.OK(t, reader.Close())
	cmd := chubby.Command(chubby.path, "cat", "/f")
	cmd.Stdout = writer
	result := cell.Launch(t, cmd).Wait()
	cell.Expect(t, result == cell.Result{Code: 141}, "got %+v", result)
}

func TestWhatDevSuggestsWorks(t *testing.T) {
	t.Parallel()
	chubby := built(t, "chubby.exe")
	dev := chubby.start("dev", "--exit-with-stdin", "--socket", "pipe:"+t.Name())
	dev.await("--credentials")
	lines := strings.Join(regexp.MustCompile(`(?m)^  .*$`).FindAllString(dev.Stdout(), -1), "\n")
	script := writeBatch(t, filepath.Join(t.TempDir(), "try.bat"), "set PATH="+onWindows(programs)+";%PATH%\n"+lines)
	result := chubby.Run("cmd", "/c", script)
	cell.Expect(t, result.Code == 0 && result.Stderr == "" && strings.HasPrefix(result.Stdout, "only one at a time\r\n"), "%s\ngave %+v", lines, result)
	dev.finish(0)
}

func TestAnAccessListTakesAnAccountInAnyCase(t *testing.T) {
	t.Parallel()
	c := cell.Start(t, cell.Options{Replicas: 1})
	agent := join(t, c, "agent") // whose user is chubby@windows, and no administrator
	c.MustRun("put", "/f", "v")
	c.MustRun("acl", "/f", "--write", "", "--admin", "chubby@windows")
	agent.exits(77, "", "put", "/f", "no")
	for _, entry := range []string{"chubby@WINDOWS", "*@Windows"} {
		agent.exits(0, "added", "acl", "/f", "--write", entry)
		agent.exits(0, "", "put", "/f", "yes")
	}
	// Wine ignores case only in the names of built-in accounts.
	s := c.Connect(client.Options{})
	for typed, want := range map[string][]string{
		`nt authority\system@*`:    {`NT AUTHORITY\SYSTEM@*`, `nt authority\system@*`},
		`system@*`:                 {`system@*`},
		"CHUBBY,CHUBBY@r1,other@*": {"CHUBBY", "CHUBBY@r1", "other@*"},
	} {
		agent.exits(0, "", "acl", "/f", "--write", typed)
		acl, err := s.ACL(cell.Context(t), "/f")
		cell.Expect(t, err == nil && slices.Equal(slices.Sorted(slices.Values(acl.Write)), want), "%s was stored as %q, %v", typed, acl.Write, err)
	}
}
