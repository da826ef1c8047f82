package cell

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"syscall"
)

const binaryName = "chubby"

// parent runs functions on a thread that lasts as long as the process, since the
// system signals a child when the thread that started it ends.
var parent = sync.OnceValue(func() chan<- func() {
	jobs := make(chan func())
	go func() {
		runtime.LockOSThread()
		for job := range jobs {
			job()
		}
	}()
	return jobs
})

// startBound starts a child that dies with this process.
func startBound(cmd *exec.Cmd) error {
	cmd.SysProcAttr = cmp.Or(cmd.SysProcAttr, &syscall.SysProcAttr{})
	cmd.SysProcAttr.Pdeathsig = syscall.SIGKILL
	started := make(chan error)
	parent() <- func() { started <- cmd.Start() }
	return <-started
}

// Pause freezes the process, and returns once all of its threads have stopped.
func (p *Process) Pause() {
	p.t.Helper()
	p.Signal(syscall.SIGSTOP)
	Eventually(p.t, "a process to pause", func() bool {
		threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/stat", p.PID()))
		return !slices.ContainsFunc(threads, func(path string) bool {
			stat, err := os.ReadFile(path)
			return err == nil && !strings.Contains(string(stat), ") T ")
		})
	})
}

// Resume undoes Pause.
func (p *Process) Resume() { p.Signal(syscall.SIGCONT) }

// exclusively runs job while no other process runs one for the same folder.
func exclusively(dir string, job func() error) error {
	lock, err := os.Open(dir)
	if err != nil {
		return err
	}
	defer lock.Close()
	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX); err != nil {
		return err
	}
	return job()
}

// dialled reports whether the process is at the other end of an accepted TCP connection.
func (p *Process) dialled(conn net.Conn) bool {
	spell := func(addr net.Addr) string {
		a := addr.(*net.TCPAddr)
		return fmt.Sprintf("%08X:%04X", binary.NativeEndian.Uint32(a.IP.To4()), a.Port)
	}
	table, _ := os.ReadFile("/proc/net/tcp")
	_, rest, _ := strings.Cut(string(table), spell(conn.RemoteAddr())+" "+spell(conn.LocalAddr()))
	line, _, _ := strings.Cut(rest, "\n")
	const inodeColumn = 6
	columns := strings.Fields(line)
	descriptors, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", p.PID()))
	return len(columns) > inodeColumn && slices.ContainsFunc(descriptors, func(path string) bool {
		target, _ := os.Readlink(path)
		return target == "socket:["+columns[inodeColumn]+"]"
	})
}
