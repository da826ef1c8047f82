package operations

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"chubby/tests/cell"
)

// namespaceVariable is set for a test that has been run again in a namespace.
const namespaceVariable = "CELL_TEST_NAMESPACE"

// rerunInNamespace runs the test again where any user may mount, and no other process sees it.
func rerunInNamespace(t *testing.T) { rerunWith(t, 0) }

// rerunWith is rerunInNamespace with further namespaces.
func rerunWith(t *testing.T, cloneFlags uintptr) {
	self, err := os.Executable()
	cell.OK(t, err)
	cmd := exec.Command(self, "-test.v", "-test.run=^"+t.Name()+"$")
	cmd.Env = append(os.Environ(), namespaceVariable+"=1", "CHUBBY_BINARY="+cell.NewTool(t).Binary)
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:  syscall.CLONE_NEWUSER | syscall.CLONE_NEWNS | cloneFlags,
		UidMappings: []syscall.SysProcIDMap{{HostID: os.Geteuid(), Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{HostID: os.Getegid(), Size: 1}},
	}
	p := cell.Launch(t, cmd)
	<-p.Done()
	cell.Expect(t, p.Wait().Code == 0 && strings.Contains(p.Stdout(), "--- PASS"), "%s", p.Stdout())
}

// replaceSystemFile gives a file other contents within the test's namespace. One that is missing stays so.
func replaceSystemFile(t *testing.T, path, text string) {
	own := filepath.Join(t.TempDir(), filepath.Base(path))
	cell.OK(t, os.WriteFile(own, []byte(text), 0o644))
	if err := syscall.Mount(own, path, "", syscall.MS_BIND, ""); !os.IsNotExist(err) {
		cell.OK(t, err)
	}
}

// raiseLoopback readies a new network namespace.
func raiseLoopback(t *testing.T) {
	socket, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	cell.OK(t, err)
	defer unix.Close(socket)
	request, err := unix.NewIfreq("lo")
	cell.OK(t, err)
	request.SetUint16(unix.IFF_UP)
	cell.OK(t, unix.IoctlIfreq(socket, unix.SIOCSIFFLAGS, request))
}
