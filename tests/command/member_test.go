package command

import (
	"path/filepath"
	"testing"

	"chubby/daemon/datadir"
	"chubby/tests/cell"
)

func TestANewMemberTakesItsNameFromTheEnvironment(t *testing.T) {
	s := newShell(t)
	backup := filepath.Join(s.TempDir(), "backup")
	s.MustRun("backup", backup)
	prepare := func(want string, args ...string) {
		t.Helper()
		dir := filepath.Join(s.TempDir(), "data")
		s.With("CHUBBY_NAME=from-env\r").MustRun(append(args, "--data", dir, "--listen", cell.FreeAddress(), "--quota", "1Gi")...)
		info, err := datadir.Inspect(dir)
		must(t, err)
		same(t, info.Name, want)
	}
	prepare("from-env", "init")
	prepare("from-flag", "init", "--name", "from-flag")
	prepare("from-env", "join", `"`+s.MustRun("invite", "agent", "--ttl", "7d")+`"`)
	s.Stop()
	prepare("from-env", "restore", backup, "--yes")
}
