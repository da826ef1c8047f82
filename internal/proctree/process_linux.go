package proctree

import (
	"bytes"
	"fmt"
	"os"
	"strconv"
	"strings"
)

// process is what /proc/PID/stat says.
type process struct {
	pid, parent       int
	group, foreground string // its process group, and its terminal's foreground group
	startTime         string // tells it from a later process with the same pid
	stopped           bool   // by a signal
}

func readProcess(pid int) (process, error) {
	text, err := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/stat")
	if err != nil {
		return process{}, err
	}
	// The program's name is in parentheses, and may itself hold spaces and parentheses.
	fields := strings.Fields(string(text[bytes.LastIndexByte(text, ')')+1:]))
	if len(fields) < 20 {
		return process{}, fmt.Errorf("short status of process %d", pid)
	}
	parent, err := strconv.Atoi(fields[1])
	return process{pid: pid, parent: parent, group: fields[2], foreground: fields[5], startTime: fields[19], stopped: fields[0] == "T"}, err
}

// childrenByParent scans all processes. It may miss one that is born or adopted meanwhile.
func childrenByParent() map[int][]process {
	children := map[int][]process{}
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		if pid, err := strconv.Atoi(entry.Name()); err == nil {
			if p, err := readProcess(pid); err == nil {
				children[p.parent] = append(children[p.parent], p)
			}
		}
	}
	return children
}

// signal sends the signals to p. It may have exited since the scan, and another process may have its pid
// by now. So the start time is checked again, after a handle has pinned the pid.
func (p process) signal(signals []os.Signal) {
	handle, err := os.FindProcess(p.pid)
	if err != nil {
		return
	}
	defer func() { _ = handle.Release() }()
	if current, err := readProcess(p.pid); err == nil && current.startTime == p.startTime {
		for _, sig := range signals {
			_ = handle.Signal(sig)
		}
	}
}
