package command

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"chubby/client"
	"chubby/internal/state"
	"chubby/tests/cell"
)

func TestStatusAndMembers(t *testing.T) {
	t.Parallel()
	c := cell.Start(t, cell.Options{Replicas: 3, Agents: 1})
	master, followers := c.Master(), c.Followers()
	contains(t, master.MustRun("status"), "can take the failure of 1 more voter", "LAG", "agent")
	status := parse[object](t, master.MustRun("status", "--json"))
	same(t, status["quorum"], any(true))
	same(t, status["cell_id"], any(c.Status().CellId))
	member := parse[[]object](t, master.MustRun("members", "--json"))[0]
	same(t, member["address"], any(c.Member(fmt.Sprint(member["name"])).Address))
	same(t, member["alive"], any(true))

	c.Member("a1").Kill()
	master.MustRun("members", "remove", "a1")
	cell.Eventually(t, "the agent to go", func() bool { return !strings.Contains(master.MustRun("members"), "agent") })
	expect(t, master.Run("members", "remove", "a1"), 1, "a1")

	followers[0].Kill()
	awaitText(t, func() string { return master.Run("status").Stdout }, "cannot take the failure")
	followers[1].Kill()
	awaitText(t, func() string { return master.Run("status", "--json").Stdout }, `"master": null`)
	down := master.Run("status")
	expect(t, down, 69, "")
	contains(t, down.Stdout, "no quorum", followers[0].Name)
	// The timeout is longer than one attempt.
	for _, ls := range []*cell.Process{master.Spawn("ls", "--timeout=3s"), c.Spawn("ls", "--timeout=3s", "--cell", master.Address)} {
		result := ls.Wait()
		expect(t, result, 69, "has no master")
		contains(t, result.Stderr, "chubby status")
	}

	waiting := master.Spawn("status", "--wait")
	followers[0].Start()
	expect(t, waiting.Wait(), 0, "")
}

func TestLocksAndSessions(t *testing.T) {
	s := newShell(t)
	same(t, s.MustRun("holders", "--json", "/l"), "[]\n")
	same(t, s.MustRun("locks"), "")
	expect(t, s.Run("unlock", "--force", "/l"), 1, "nobody holds")

	hold := s.hold("/l", client.LockOptions{Note: []byte("first")})
	waiter := s.Spawn("lock", "--note", "second", "/l", "echo", "ran")
	s.awaitWaiters("/l", 1)
	contains(t, s.MustRun("holders", "/l"), fmt.Sprint(hold.Token()), "exclusive", "admin", "first")
	contains(t, s.MustRun("holders", "--waiters", "/l"), "second")
	contains(t, s.MustRun("locks"), "held", "first", "waiting", "second")
	same(t, fmt.Sprint(parse[[]object](t, s.MustRun("locks", "--json"))[0]["waiter_count"]), "1")
	same(t, len(parse[[]object](t, s.MustRun("sessions", "--json"))), 2)
	contains(t, s.MustRun("sessions"), fmt.Sprint(s.session.ID()))

	s.MustRun("sessions", "expire", fmt.Sprint(s.session.ID()))
	same(t, waiter.Wait().Stdout, "ran\n")
	same(t, hold.Valid(), false)
}

func TestInvitations(t *testing.T) {
	s := newShell(t)
	token := s.MustRun("invite", "agent", "--ttl", "600")
	same(t, len(strings.Fields(token)), 1)
	invitation := parse[[]object](t, s.MustRun("invite", "list", "--json"))[0]
	same(t, invitation["role"], any("agent"))
	contains(t, s.MustRun("invite", "list"), fmt.Sprint(invitation["id"]))
	s.MustRun("invite", "revoke", fmt.Sprint(invitation["id"]))
	same(t, s.MustRun("invite", "list", "--json"), "[]\n")
}

// onlyPrivateFile checks that a folder has nothing else, and returns the file's contents.
func onlyPrivateFile(t *testing.T, path string) []byte {
	t.Helper()
	entries, err := os.ReadDir(filepath.Dir(path))
	must(t, err)
	same(t, len(entries), 1)
	info, err := entries[0].Info()
	must(t, err)
	if runtime.GOOS != "windows" {
		same(t, info.Mode(), 0o600)
	}
	data, err := os.ReadFile(path)
	must(t, err)
	return data
}

func TestCredentials(t *testing.T) {
	s := newShell(t)
	dir, issued := s.TempDir(), func() int { return len(parse[[]object](t, s.MustRun("credentials", "list", "--json"))) }
	before := issued()
	file := filepath.Join(dir, "web.pem")
	must(t, os.WriteFile(file, []byte("old"), 0o644))
	expect(t, s.Run("credentials", "issue", "no@name", "-o", file), 64, "")
	expect(t, s.Run("credentials", "issue", "lost", "-o", filepath.Join(dir, "missing", "f")), 1, "cannot write")
	expect(t, s.Run("credentials", "issue", "lost", "-o", dir), 64, "regular file")
	old, _ := os.ReadFile(file)
	same(t, string(old), "old")

	s.MustRun("credentials", "issue", "web", "-o", file)
	onlyPrivateFile(t, file)
	alone := cell.NewTool(t)
	alone.MustRun("--credentials", file, "put", "/f", "v")
	contains(t, s.MustRun("credentials", "list"), "web")
	same(t, issued(), before+1)
	s.MustRun("credentials", "revoke", "web")
	expect(t, alone.Run("--credentials", file, "cat", "/f"), 77, "")
}

func TestBackup(t *testing.T) {
	s := newShell(t)
	for i := range 3 {
		expect(t, s.RunWithInput(strings.Repeat("x", 1<<20), "put", fmt.Sprint("/f", i)), 0, "")
	}
	file := filepath.Join(s.TempDir(), "cell.backup")
	s.MustRun("backup", file)
	saved := onlyPrivateFile(t, file)
	for _, backup := range []string{string(saved), s.MustRun("backup", "-")} {
		machine, err := state.Restore(strings.NewReader(backup))
		must(t, err)
		same(t, machine.Stats().Nodes, 4)
	}

	expect(t, s.cell.Run("--credentials", s.cell.Issue("web", false), "backup", file), 77, "")
	if !bytes.Equal(onlyPrivateFile(t, file), saved) {
		t.Error("a failed backup changed the one before it")
	}
}
