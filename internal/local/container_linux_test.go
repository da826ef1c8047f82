//go:build faults

package local

import (
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
)

// This needs the right to make user namespaces.
func TestRootInAContainerIsNotTheHosts(t *testing.T) {
	for _, flags := range []uintptr{syscall.CLONE_NEWUSER, syscall.CLONE_NEWUSER | syscall.CLONE_NEWPID} {
		c := startChild(t, func(cmd *exec.Cmd) {
			cmd.SysProcAttr = &syscall.SysProcAttr{
				Cloneflags:  flags,
				UidMappings: []syscall.SysProcIDMap{{HostID: os.Geteuid(), Size: 1}},
				GidMappings: []syscall.SysProcIDMap{{HostID: os.Getegid(), Size: 1}},
			}
		})
		if c.peer.Privileged || !strings.HasPrefix(c.peer.User, "container:") || !c.peer.Is(c.pid, c.namespace) {
			t.Errorf("flags %#x: %+v states pid %d in %d", flags, c.peer, c.pid, c.namespace)
		}
		if ownPIDs := flags&syscall.CLONE_NEWPID != 0; ownPIDs != (c.namespace != PIDNamespace()) {
			t.Errorf("flags %#x: its pid namespace is %d and ours %d", flags, c.namespace, PIDNamespace())
		}
		_ = c.Process.Kill()
		if !c.peer.Process.Wait() {
			t.Error("its death was not proved")
		}
	}
}
