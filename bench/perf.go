//go:build linux

package main

import (
	"fmt"
	"log"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// perfStartup is how long perf takes to attach.
const perfStartup = time.Second

// startPerf samples the stacks of some processes into a file of the -profile folder, and logs which is which.
func startPerf(title string, processes map[string]*process) (stop func()) {
	var pids, legend []string
	for _, name := range slices.Sorted(maps.Keys(processes)) {
		pid := strconv.Itoa(processes[name].Process.Pid)
		if !slices.Contains(pids, pid) {
			pids, legend = append(pids, pid), append(legend, fmt.Sprint(name, "=", pid))
		}
	}
	must(os.MkdirAll(*profileFlag, 0o755))
	path := filepath.Join(*profileFlag, regexp.MustCompile(`\W+`).ReplaceAllString(title, "-")+".perf")
	cmd := exec.Command("perf", "record", "--quiet", "--no-buildid-cache", "-g", "-F", "999", "-o", path, "-p", strings.Join(pids, ","))
	cmd.Stderr = os.Stderr
	perf := start(cmd)
	time.Sleep(perfStartup)
	return func() {
		perf.stop(syscall.SIGINT)
		log.Printf("perf report -i %s --pid PID  # %s", path, strings.Join(legend, " "))
	}
}
