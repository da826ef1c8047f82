package local

import (
	"bufio"
	"errors"
	"fmt"
	"net"
	"os"
	"strconv"
	"strings"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"
)

// inspecting bounds the threads and descriptors that a crowd of clients can tie up in /proc.
var inspecting = make(chan struct{}, 16)

// Identify says who is at the other end of a connection accepted from Listen.
// Call it at once, before reading. It does not wait for the user directory.
func Identify(conn net.Conn) (Peer, error) {
	cred, process, err := credentialsOf(conn)
	if err != nil {
		return Peer{}, fmt.Errorf("identify a local client: %w", err)
	}
	inspecting <- struct{}{}
	defer func() { <-inspecting }()
	peer, err := describe(cred, process)
	if err == nil && process != nil && process.dead() {
		err = errors.New("the process that connected has exited") // its pid may be another's by now, and /proc have shown that one
	}
	if err != nil {
		process.Close()
		return Peer{}, err
	}
	peer.Process = process
	return peer, nil
}

func credentialsOf(conn net.Conn) (cred *unix.Ucred, process *Process, err error) {
	raw, err := conn.(syscall.Conn).SyscallConn()
	if err != nil {
		return nil, nil, err
	}
	control := raw.Control(func(fd uintptr) {
		if cred, err = unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED); err == nil {
			process = openProcess(int(fd), int(cred.Pid))
		}
	})
	return cred, process, errors.Join(control, err)
}

func describe(cred *unix.Ucred, process *Process) (Peer, error) {
	uid := strconv.FormatUint(uint64(cred.Uid), 10)
	peer := Peer{User: "container:" + uid}
	own, err := ownEnvironment()
	if err != nil {
		return peer, fmt.Errorf("the daemon needs /proc to identify local clients: %w", err)
	}
	// A process outside the daemon's pid namespace has pid 0 here, which /proc does not list.
	proc := fmt.Sprintf("/proc/%d", cred.Pid)
	theirs, pid, err := environmentOf(proc)
	if errors.Is(err, unix.EMFILE) || errors.Is(err, unix.ENFILE) {
		return peer, err
	} else if own.depth != 1 { // this /proc is of an outer pid namespace, where the client's pid means another process
		return peer, nil
	} else if err != nil {
		if peer.Hidden = isHidden(proc, int(cred.Pid)); peer.Hidden && process.sharesOurPIDs() {
			peer.PID, peer.PIDNamespace = uint32(cred.Pid), PIDNamespace()
		}
		return peer, nil
	}
	peer.PID, peer.PIDNamespace = pid, PIDNamespace()
	if theirs.depth != own.depth {
		peer.PIDNamespace = pidNamespaceOf(proc)
	}
	if theirs != own {
		return peer, nil
	}
	peer.Privileged = cred.Uid == 0 || int(cred.Uid) == os.Geteuid()
	entry, err := findInFile("/etc/passwd", numberColumn, uid)
	if peer.User, peer.Unnamed = uid, entry == nil; entry != nil {
		peer.User = plainUser(entry[nameColumn])
	}
	return peer, err
}

// isHidden reports whether a process exists that /proc does not show, as with the mount option hidepid.
func isHidden(proc string, pid int) bool {
	_, err := os.Stat(proc + "/status")
	return err != nil && pid != 0 && !errors.Is(unix.Kill(pid, 0), unix.ESRCH)
}

// environment tells a container from the host: a process is on the host if it has the daemon's.
//
// A daemon that is not root cannot see other users' namespaces, so this is made of what /proc shows to everyone.
// It compares the root file system and not the mount namespace, because systemd gives ordinary services mount
// namespaces of their own.
type environment struct {
	depth     int    // pid namespaces, from that of /proc inwards
	userMap   string // how its user namespace maps users
	rootMount string // device and folder
}

var ownEnvironment = sync.OnceValues(func() (environment, error) {
	p, _, err := environmentOf("/proc/self")
	return p, err
})

// environmentOf also returns the process's pid in its own namespace.
func environmentOf(proc string) (environment, uint32, error) {
	pids, err1 := findLine(proc+"/status", isPIDList)
	root, err2 := findLine(proc+"/mountinfo", func(f []string) bool { return len(f) > 4 && f[4] == "/" })
	userMap, err3 := os.ReadFile(proc + "/uid_map")
	if errors.Is(err3, os.ErrNotExist) { // a kernel without user namespaces
		err3 = nil
	}
	if err := errors.Join(err1, err2, err3); err != nil {
		return environment{}, 0, err
	}
	p := environment{depth: 1, userMap: string(userMap)}
	if root != nil { // a chroot has none
		p.rootMount = root[2] + " " + root[3]
	}
	if pids == nil { // a kernel without pid namespaces
		return p, 0, nil
	}
	p.depth = len(pids) - 1
	pid, err := strconv.ParseUint(pids[p.depth], 10, 32)
	return p, uint32(pid), err
}

// isPIDList matches the line that has a process's pid in each of its namespaces.
func isPIDList(fields []string) bool { return len(fields) > 1 && fields[0] == "NSpid:" }

// findLine returns the fields of the first line that matches, or nil.
func findLine(path string, match func(fields []string) bool) ([]string, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	lines := bufio.NewScanner(file)
	lines.Buffer(nil, 1<<20) // a list of groups can be long
	for lines.Scan() {
		if fields := strings.Fields(lines.Text()); match(fields) {
			return fields, nil
		}
	}
	return nil, lines.Err()
}

// PIDNamespace names the space in which this process's pid counts, or is 0 if
// that is unknown. It differs between hosts too, as a socket can be forwarded.
func PIDNamespace() uint64 { return ownPIDNamespace() }

var ownPIDNamespace = sync.OnceValue(func() uint64 { return pidNamespaceOf("/proc/self") })

func pidNamespaceOf(proc string) uint64 {
	namespace, err1 := os.Readlink(proc + "/ns/pid")
	boot, err2 := os.ReadFile("/proc/sys/kernel/random/boot_id")
	if err1 != nil || err2 != nil {
		return 0
	}
	return hashOf(string(boot) + namespace)
}
