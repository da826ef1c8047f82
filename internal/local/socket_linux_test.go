package local

import (
	"net"
	"os"
	"os/user"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestAnyPathWorks(t *testing.T) {
	t.Chdir(t.TempDir())
	long := strings.Repeat("long ", 40)
	for _, path := range []string{"plain.sock", "@not-abstract", long + "/" + long + "/chubby.sock", "name/" + long} {
		serve(t, scheme+path)
		must(Dial(t.Context(), scheme+path)).Close()
		if mode := must(os.Lstat(path)).Mode(); mode != os.ModeSocket|0o600 {
			t.Errorf("%s has mode %v", path, mode)
		}
	}
}

func TestGroupAccess(t *testing.T) {
	folder := t.TempDir()
	group := must(user.LookupGroupId(strconv.Itoa(os.Getegid())))
	defer must(Listen(DataAddress(folder), group.Name)).Close()
	entries := must(os.ReadDir(folder))
	if len(entries) != 1 || must(entries[0].Info()).Mode() != os.ModeSocket|0o660 {
		t.Errorf("the folder holds %v", entries)
	}
}

func TestOnlyAStaleSocketIsReplaced(t *testing.T) {
	t.Chdir(t.TempDir())
	crashed := must(net.ListenUnix("unix", &net.UnixAddr{Name: "stale"}))
	crashed.SetUnlinkOnClose(false)
	crashed.Close()
	serve(t, "unix:stale")
	must(Dial(t.Context(), "unix:stale")).Close()

	check(t, os.WriteFile("notes", []byte("precious"), 0o600))
	if _, err := Listen("unix:notes", ""); err == nil || string(must(os.ReadFile("notes"))) != "precious" {
		t.Errorf("listening on a file: %v", err)
	}
}

func TestDevFolderMustBePrivate(t *testing.T) {
	env := map[string]string{"TMPDIR": t.TempDir(), "XDG_RUNTIME_DIR": t.TempDir()}
	getenv := func(name string) string { return env[name] }
	check(t, os.Chmod(env["XDG_RUNTIME_DIR"], 0o700))
	if address := must(DevAddress(getenv)); !strings.HasPrefix(address, scheme+env["XDG_RUNTIME_DIR"]) {
		t.Errorf("got %s", address)
	}
	check(t, os.Chmod(env["XDG_RUNTIME_DIR"], 0o777))
	folder := filepath.Dir(must(nameIn(must(DevAddress(getenv)))))
	if filepath.Dir(folder) != env["TMPDIR"] {
		t.Fatalf("got %s", folder)
	}
	check(t, os.Chmod(folder, 0o777))
	if _, err := DevAddress(getenv); err == nil {
		t.Error("trusted a folder that is open to all")
	}
	check(t, os.Remove(folder))
	check(t, os.Symlink(t.TempDir(), folder))
	if _, err := DevAddress(getenv); err == nil {
		t.Error("trusted a link")
	}
}

func TestPlacesTellContainersFromSandboxedServices(t *testing.T) {
	const pids, users, mounts = "Name:\tx\nNSpid:\t70\n", "0 0 4294967295\n", "22 1 8:1 / / rw - ext4 /dev/sda1 rw\n"
	read := func(status, uidMap, mountinfo string) environment {
		proc := t.TempDir()
		for name, text := range map[string]string{"status": status, "uid_map": uidMap, "mountinfo": mountinfo} {
			check(t, os.WriteFile(filepath.Join(proc, name), []byte(text), 0o600))
		}
		p, pid, err := environmentOf(proc)
		if err != nil || pid != 70 {
			t.Fatalf("pid %d, %v", pid, err)
		}
		return p
	}
	host := read(pids, users, mounts)
	if read(pids, users, "91 90 0:5 / /dev rw - devtmpfs udev rw\n90 60 8:1 / / ro - ext4 /dev/sda1 rw\n") != host {
		t.Error("a service with its own view of the host's files counts as a container")
	}
	for name, p := range map[string]environment{
		"pids":   read("NSpid:\t4100\t70\n", users, mounts),
		"users":  read(pids, "0 100000 65536\n", mounts),
		"image":  read(pids, users, "90 60 0:44 / / rw - overlay overlay rw\n"),
		"folder": read(pids, users, "90 60 8:1 /var/lib/machines/a / rw - ext4 /dev/sda1 rw\n"),
		"chroot": read(pids, users, ""),
	} {
		if p == host {
			t.Errorf("a process with its own %s counts as the host's", name)
		}
	}
}

func TestUserNames(t *testing.T) {
	root, nameless := must(lookUpUser(t.Context(), "0")), must(Peer{User: "1987654321", Unnamed: true}.Name(t.Context(), false))
	if root != "root" || nameless != "1987654321" {
		t.Errorf("got %q and %q", root, nameless)
	}
	const passwd = "# a:x:7:\n+nis:x:7:\n\nshort:7\nseventy:x:70:7:\n alice:x:7:7:A: B:/:\nbob:x:7:"
	if entry := must(findEntry(strings.NewReader(passwd), numberColumn, "7")); entry[nameColumn] != "alice" {
		t.Errorf("found %q", entry)
	}
	if got := plainUser("alice@example.org"); got != "alice%example.org" {
		t.Errorf("got %q", got)
	}
}
