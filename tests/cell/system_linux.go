package cell

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"fmt"
	"net"
	"os"
	"os/exec"
	"os/signal"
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

// Under nohup, or as a script's background job, a test starts with these signals ignored, and its children would inherit that.
// Catching them keeps them harmless here, and gives the children the default.
func init() {
	for _, s := range []os.Signal{syscall.SIGHUP, syscall.SIGINT} {
		if signal.Ignored(s) {
			signal.Notify(make(chan os.Signal, 1), s)
		}
	}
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

// diallerOf returns the process, if any, that is at the other end of an accepted TCP connection.
func diallerOf(conn net.Conn, processes []*Process) (*Process, error) {
	inode, err := socketInode(conn.RemoteAddr().(*net.TCPAddr), conn.LocalAddr().(*net.TCPAddr))
	for _, p := range processes {
		descriptors, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", p.PID()))
		for _, path := range descriptors {
			if target, _ := os.Readlink(path); target == fmt.Sprintf("socket:[%d]", inode) {
				return p, nil
			}
		}
	}
	return nil, err
}

// socketInode asks for one socket, as sock_diag(7) describes, and returns 0 if it is gone.
// Reading /proc/net/tcp instead takes seconds on a busy machine.
func socketInode(from, to *net.TCPAddr) (uint32, error) {
	const byFamily, requestBytes, inodeOffset = 20, 72, 84
	fd, err := syscall.Socket(syscall.AF_NETLINK, syscall.SOCK_DGRAM|syscall.SOCK_CLOEXEC, syscall.NETLINK_INET_DIAG)
	if err != nil {
		return 0, err
	}
	defer syscall.Close(fd)
	request := bytes.Repeat([]byte{0xff}, requestBytes) // in any state, with no cookie
	clear(request[:20])
	clear(request[24:64])
	binary.NativeEndian.PutUint32(request, requestBytes)
	binary.NativeEndian.PutUint16(request[4:], byFamily)
	binary.NativeEndian.PutUint16(request[6:], syscall.NLM_F_REQUEST)
	request[16], request[17] = syscall.AF_INET, syscall.IPPROTO_TCP
	binary.BigEndian.PutUint16(request[24:], uint16(from.Port))
	binary.BigEndian.PutUint16(request[26:], uint16(to.Port))
	copy(request[28:], from.IP.To4())
	copy(request[44:], to.IP.To4())
	if _, err := syscall.Write(fd, request); err != nil {
		return 0, err
	}
	reply := make([]byte, 4096)
	if _, err := syscall.Read(fd, reply); err != nil || binary.NativeEndian.Uint16(reply[4:]) != byFamily {
		return 0, err
	}
	return binary.NativeEndian.Uint32(reply[inodeOffset:]), nil
}

// PeakMemoryMiB returns the most memory that the process has ever had resident. It fails once the process has ended.
func (p *Process) PeakMemoryMiB() (int, error) {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.PID()))
	if err != nil {
		return 0, err
	}
	var kib int
	_, rest, _ := strings.Cut(string(status), "VmHWM:")
	_, err = fmt.Sscan(rest, &kib)
	return kib >> 10, err
}
