package installer

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/kardianos/service"
	"pgregory.net/rapid"

	"chubby/internal/wire"
)

// fakeLibrary writes the unit under a test's root. A failure leaves it empty, as the real one's can.
type fakeLibrary struct {
	service.Service
	path, text string
	failure    error
}

func (l *fakeLibrary) Install() error {
	if l.failure != nil {
		l.text = ""
	}
	if err := os.WriteFile(l.path, []byte(l.text), 0o600); err != nil {
		return err
	}
	return l.failure
}

// newSystemd makes a host in a folder, whose programs all print answer.
func newSystemd(t *testing.T, answer string) (*systemd, *fakeLibrary) {
	s := &systemd{root: t.TempDir(), run: func(string, ...string) (string, error) { return answer, nil }}
	library := &fakeLibrary{path: s.path(unitFile)}
	s.library = func(_ service.Interface, c *service.Config) (service.Service, error) {
		library.text = c.Description
		return library, nil
	}
	must(t, os.MkdirAll(filepath.Dir(library.path), 0o755))
	return s, library
}

var usual = Service{"/usr/bin/chubby", "/var/lib/chubby"}

func TestPathsStayTextInTheUnit(t *testing.T) {
	unit := unitFor(Service{"/opt/a b%n$X/chubby", "/srv/@SOCKET@ %h ${X}"})
	for _, line := range []string{
		`ExecStart="/opt/a b%%n$X/chubby" serve --data "/srv/@SOCKET@ %%h $${X}" --socket unix:/run/chubby/chubby.sock --socket-group chubby`,
		`ReadWritePaths="/srv/@SOCKET@ %%h ${X}"`,
		`RequiresMountsFor="/srv/@SOCKET@ %%h ${X}"`,
	} {
		if !strings.Contains(unit, "\n"+line+"\n") {
			t.Errorf("the unit lacks %s", line)
		}
	}
}

func TestEveryAcceptedPathIsReadBack(t *testing.T) {
	path := rapid.StringMatching(`/[a/ %$@{};é"'\\\n]{1,8}`)
	rapid.Check(t, func(t *rapid.T) {
		want := Service{path.Draw(t, "program"), path.Draw(t, "data")}
		if got, _ := serviceIn(unitFor(want)); got != want && checkPath(want.Executable) == nil && checkPath(want.DataDir) == nil {
			t.Fatalf("read back %q, want %q", got, want)
		}
	})
}

func TestPathsThatAServiceCannotUseAreRefused(t *testing.T) {
	for _, path := range []string{"/a\nUser=root", `/a"b`, "/a'b", `/a\b`, "/a\xff", "/tmp", "/var/tmp/x", "/run/x", "/dev/shm/x"} {
		if wire.CodeOf(checkPath(path)) != wire.Code_INVALID_ARGUMENT {
			t.Errorf("%q is accepted", path)
		}
	}
	must(t, checkPath("/tmpdata/a b%$"))
}

func TestAHostWithoutSystemdIsRefused(t *testing.T) {
	s, _ := newSystemd(t, "")
	if s.checkBooted("linux-systemd") == nil {
		t.Error("accepted where systemd is not running")
	}
	must(t, os.MkdirAll(s.path(bootedMark), 0o755))
	must(t, s.checkBooted("linux-systemd"))
	if err := s.checkBooted("unix-systemv"); err == nil || !strings.Contains(err.Error(), "chubby serve") {
		t.Errorf("with an init script: %v", err)
	}
}

func TestACrashLoopIsNotRunning(t *testing.T) {
	for answer, want := range map[string]Status{
		"MainPID=7\nActiveState=active\nSubState=running\n":            {Running, 7, usual},
		"MainPID=0\nActiveState=activating\nSubState=auto-restart\n":   {Failing, 0, usual},
		"MainPID=7\nActiveState=activating\nSubState=start\n":          {Starting, 7, usual},
		"MainPID=7\nActiveState=deactivating\nSubState=stop-sigterm\n": {Stopping, 7, usual},
		"MainPID=0\nActiveState=inactive\nSubState=dead\n":             {Stopped, 0, usual},
	} {
		s, _ := newSystemd(t, answer)
		must(t, s.register(usual, new(undo)))
		if got, err := s.status(); err != nil || got != want {
			t.Errorf("%q gives %v, %v, want %v", answer, got, err, want)
		}
	}
}

func TestAnEmptyUnitIsUndoneAndBlocksNothing(t *testing.T) {
	s, library := newSystemd(t, "")
	library.failure = errStaged
	var u undo
	if s.register(usual, &u) == nil {
		t.Fatal("the library's failure was lost")
	}
	must(t, u.run())
	wantPresent(t, s.path(unitFile), false)
	wantPresent(t, s.path(tmpfilesFile), false)

	library.failure = nil
	must(t, os.WriteFile(s.path(unitFile), nil, 0o644))
	must(t, s.register(usual, new(undo)))
	if got, _, err := s.installed(); err != nil || got != usual {
		t.Errorf("installed = %v, %v", got, err)
	}
}

func TestSomebodyElsesUnitIsLeftAlone(t *testing.T) {
	for _, write := range []func(path string) error{
		func(path string) error { return os.WriteFile(path, []byte("[Service]\nExecStart=/opt/other\n"), 0o644) },
		func(path string) error { return os.Symlink(os.DevNull, path) }, // masked
	} {
		s, _ := newSystemd(t, "")
		must(t, write(s.path(unitFile)))
		var u undo
		if err := s.register(usual, &u); wire.CodeOf(err) != wire.Code_CONFLICT || len(u) > 0 {
			t.Errorf("register = %v, with %d steps to undo", err, len(u))
		}
	}
}

func TestOnlyTheServicesOwnSocketFolderIsRemoved(t *testing.T) {
	s, _ := newSystemd(t, "")
	must(t, os.MkdirAll(s.path(socketFolder), 0o755))
	must(t, s.unregister())
	wantPresent(t, s.path(socketFolder), true)
	must(t, s.register(usual, new(undo)))
	must(t, s.unregister())
	wantPresent(t, s.path(socketFolder), false)
}

func TestServiceJoinsOnlyTheGroupThatProcExempts(t *testing.T) {
	for options, want := range map[string]string{
		"rw,relatime":                         "",
		"rw,hidepid=2":                        "", // that would be root's group
		"rw,relatime,gid=26,hidepid=2":        "26",
		"rw,nosuid,gid=26,hidepid=invisible":  "26",
		"rw,nosuid,gid=404,hidepid=invisible": "",
	} {
		s, _ := newSystemd(t, "")
		s.run = func(_ string, args ...string) (string, error) {
			return "", map[string]error{"404": errStaged}[args[len(args)-1]]
		}
		must(t, os.MkdirAll(s.path("proc/self"), 0o755))
		must(t, os.WriteFile(s.path("proc/self/mounts"), []byte("proc /jail/proc proc rw,gid=7,hidepid=2 0 0\nproc /proc proc "+options+" 0 0\n"), 0o644))
		must(t, s.register(usual, new(undo)))
		must(t, s.start())
		text, err := os.ReadFile(s.path(dropInFile))
		must(t, err)
		if _, group, _ := strings.Cut(string(text), "SupplementaryGroups="); strings.TrimSpace(group) != want {
			t.Errorf("%s gives:\n%s", options, text)
		}
		must(t, s.unregister())
		wantPresent(t, filepath.Dir(s.path(dropInFile)), false)
	}
}

func TestUndoingAnAccountKeepsAnEarlierGroup(t *testing.T) {
	for _, hadGroup := range []bool{false, true} {
		has := map[string]bool{"group": hadGroup}
		s := &systemd{run: func(program string, args ...string) (string, error) {
			switch program {
			case "getent":
				if !has[args[0]] {
					return "", errStaged
				}
			case "groupadd", "groupdel":
				has["group"] = program == "groupadd"
			case "useradd", "userdel":
				has["passwd"], has["group"] = program == "useradd", program == "useradd"
			}
			return "chubby:x:900:", nil
		}}
		var u undo
		must(t, s.addAccount(&u))
		if !has["passwd"] || !has["group"] {
			t.Errorf("after adding: %v", has)
		}
		must(t, u.run())
		if has["passwd"] || has["group"] != hadGroup {
			t.Errorf("after undoing, with an earlier group = %v: %v", hadGroup, has)
		}
	}
}

func TestOwningIsUndoneAndFollowsNoLink(t *testing.T) {
	self, account := os.Geteuid(), os.Geteuid()
	if self == 0 {
		account = 900 // only root can give files away
	}
	s, _ := newSystemd(t, "")
	s.run = func(_ string, args ...string) (string, error) {
		return fmt.Sprintf("chubby:x:%d:", map[string]int{"passwd": account, "group": os.Getegid()}[args[0]]), nil
	}
	dir, outside := t.TempDir(), t.TempDir()
	inside := filepath.Join(dir, "member", "raft")
	must(t, os.MkdirAll(inside, 0o700))
	must(t, os.Symlink(outside, filepath.Join(dir, "link")))
	must(t, os.Chmod(dir, 0o755))
	want := func(path string, uid int, mode os.FileMode) {
		t.Helper()
		info, err := os.Stat(path)
		must(t, err)
		if got := int(info.Sys().(*syscall.Stat_t).Uid); got != uid || mode != 0 && info.Mode().Perm() != mode {
			t.Errorf("%s has owner %d and mode %v, want %d and %v", path, got, info.Mode(), uid, mode)
		}
	}
	var u undo
	must(t, s.own(dir, &u))
	want(dir, account, 0o700)
	want(inside, account, 0)
	want(outside, self, 0)
	must(t, u.run())
	want(dir, self, 0o755)
	want(inside, self, 0)
}
