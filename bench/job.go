//go:build linux

package main

import (
	"bytes"
	"fmt"
	"path/filepath"
	"strconv"
	"strings"
	"time"
)

// A job is one kind of call, repeated by one client.
//
// The programs in workers/ take OP ADDRESS PATH SIZE BATCH SECONDS. After one batch of calls that
// is not timed, they print a line for each further batch: the nanoseconds that one call took.
type job struct {
	op      string // "fetch" is a read with the cache off
	size    int    // bytes of a file, or a number of files
	address string
	length  time.Duration
	path    string // set by run
}

var workers = map[string]struct {
	time  func(j job, system string) []time.Duration
	lacks []string
}{
	"go":      {job.inGo, nil},
	"c":       {job.inC, []string{"backup"}},
	"python":  {job.inPython, []string{"backup"}},
	"asyncio": {func(j job, _ string) []time.Duration { return j.inPython("asyncio") }, []string{"backup"}},
	"command": {job.byCommand, []string{"client", "read", "transaction"}},
}

func (j job) data() []byte       { return bytes.Repeat([]byte("x"), j.size) }
func (j job) child(i int) string { return child(j.path, i) }

func (j job) needsClient() bool { return strings.HasPrefix(j.op, "client-") }

// batch is how many calls share one reading of the clock.
func (j job) batch() int {
	if strings.HasSuffix(j.op, "read") && j.size <= valueBytes {
		return 1000
	}
	return 1
}

// run makes the files that the job needs, times it, and checks what it wrote.
func (j job) run(c *cluster, client string) []time.Duration {
	session := c.connect(1)[0]
	defer session.close()
	cell, isChubby := session.(chubbyConn)
	j.path = freshPath()
	switch j.op {
	case "read", "busy-read", "buffer-read", "fetch", "client-read", "client-follow":
		must(session.write(j.path, j.data()))
	case "list", "client-tree", "client-check-tree", "client-follow-tree":
		cell.writeAll(0, j.size, j.child)
	case "client-register", "client-set", "client-sequential":
		must(cell.Mkdir(ctx, j.path))
	case "backup":
		growTo(cell, j.size)
	case "connect", "lock", "write", "watch", "client-open", "client-request", "client-cancel", "client-linger", "client-campaign", "client-follow-lock":
		must(session.write(j.path, nil))
	}
	took := workers[client].time(j, c.name)
	switch j.op {
	case "write", "watch":
		checkFile(session, j.path, j.data())
	case "transaction":
		check(len(get(cell.List(ctx, j.path))) == j.size, "a transaction from %s is incomplete", client)
	}
	if isChubby && j.op != "backup" {
		cell.remove(j.path)
	}
	return took
}

func (j job) inC(system string) []time.Duration {
	return j.inProgram(filepath.Join(built, "bench", system+"-c"))
}

func (j job) inPython(flavour string) []time.Duration {
	if j.needsClient() {
		flavour = map[string]string{"chubby": "client", "asyncio": "asyncio_client"}[flavour]
	}
	return j.inProgram("env", "PYTHONPATH=bindings/python/src", "CHUBBY_LIBRARY="+filepath.Join(built, "lib", "libchubby.so"),
		*python, "bench/workers/with_"+flavour+".py")
}

func (j job) inProgram(command ...string) (took []time.Duration) {
	command = append(command, j.op, j.address, j.path, fmt.Sprint(j.size), fmt.Sprint(j.batch()), fmt.Sprint(j.length.Seconds()))
	for line := range strings.FieldsSeq(run(nil, command...)) {
		took = append(took, time.Duration(get(strconv.Atoi(line))))
	}
	check(len(took) > 0, "%q timed nothing", command)
	return took
}

func countLines(text string) int { return strings.Count(text, "\n") }
