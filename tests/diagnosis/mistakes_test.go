package diagnosis

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"chubby/client"
	records "chubby/internal/history"
	"chubby/tests/cell"
)

func TestAnOperatorsSlipsAreCaught(t *testing.T) {
	t.Parallel()
	c := cell.Start(t, cell.Options{Replicas: 1})
	dir := c.TempDir()
	secret, agents, web := filepath.Join(dir, "secret"), filepath.Join(dir, "agents"), filepath.Join(dir, "web")
	says := func(code int, words string, args ...string) {
		t.Helper()
		r := c.Run(args...)
		cell.Expect(t, r.Code == code && strings.Contains(r.Stderr, words), "chubby %q: got %+v; want exit code %d and %q", args, r, code, words)
	}

	c.MustRun("secret", "-o", secret)
	for range 2 {
		c.MustRun("secret", "--for-agents", secret, "-o", agents)
		c.MustRun("credentials", "issue", "web", "-o", web)
	}
	says(1, "exists", "secret", "-o", secret)
	says(1, "exists", "secret", "-o", web)
	says(1, "exists", "secret", "--for-agents", secret, "-o", secret)
	says(1, "secret", "credentials", "issue", "web", "-o", secret)
	says(1, "secret", "backup", secret)

	unused := filepath.Join(dir, "unused")
	says(77, "administrator", "--credentials", web, "keys", "rotate", "--secret-file", unused)
	_, err := os.Stat(unused)
	cell.Fails(t, err, os.ErrNotExist)

	says(64, "deleted", "history", "--action", "delete")
	c.MustRun("history", "--action", "deleted, lost", "--action", "locked")

	says(0, "no credentials", "acl", "/app", "--read", "wbe")
	says(0, `no member "a9"`, "acl", "/app", "--read", "deploy@a9")
	says(0, "commas", "acl", "/app", "--write", "web pay")
	r := c.Run("acl", "/app", "--read", "web,*@r1", "--read", "deploy@*", "--write", "*")
	cell.Expect(t, r.Code == 0 && !strings.Contains(r.Stderr, "nobody"), "got %+v", r)

	s := c.Connect(client.Options{})
	cell.Lock(t, s, "/app/own", client.LockOptions{})
	cell.Lock(t, s, "/hidden", client.LockOptions{})
	c.MustRun("acl", "/", "--read", "")
	locks := c.MustRun("--credentials", web, "locks")
	cell.Expect(t, strings.Contains(locks, "/app/own") && !strings.Contains(locks, "/hidden"), "under a closed root a team sees\n%s", locks)
	says(77, "permission", "--credentials", web, "locks", "/hidden")
}

func TestTheHistoryKnowsTheManualsActions(t *testing.T) {
	page, err := os.ReadFile("../../docs/history.md")
	cell.OK(t, err)
	var listed []string
	for _, row := range regexp.MustCompile("(?m)^\\| `([^|]+)` \\|").FindAllStringSubmatch(string(page), -1) {
		listed = append(listed, strings.Split(row[1], "`, `")...)
	}
	cell.Expect(t, slices.Equal(listed, records.Actions), "the manual has %q", listed)
}
