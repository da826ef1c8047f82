//go:build linux

package main

import (
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"chubby/internal/wire"
)

// feature is a row of the wide table.
type feature struct {
	name, op string
	size     int
}

// wideSuite times each feature through each client: direct with TLS, and relayed by a follower.
func wideSuite() {
	features := []feature{
		{"Connect and close", "connect", 0},
		{"Lock and unlock", "lock", 0},
		{"Write 100 bytes", "write", valueBytes},
		{"Write 1 MiB", "write", wire.MaxFileBytes},
		{"Read 100 bytes, cached", "read", valueBytes},
		{"Read 1 MiB, cached", "read", wire.MaxFileBytes},
		{"Read 100 bytes, cache off", "fetch", valueBytes},
		{"Read 1 MiB, cache off", "fetch", wire.MaxFileBytes},
		{"Transaction of 2 writes", "transaction", 2},
		{"Transaction of 1,000 writes", "transaction", 1000},
		{"List 10 names, cache off", "list", 10},
		{"List 10,000 names, cache off", "list", 10_000},
		{"Write and its watch event", "watch", valueBytes},
	}
	var trials []trial
	for _, f := range slices.Concat(features, programFeatures) {
		trials = append(trials, acrossClients(f.name, job{op: f.op, size: f.size})...)
	}
	runTrials(trials...)
	for _, files := range []int{10, 100_000} {
		name := fmt.Sprintf(" a cell of %s files", number(float64(files)))
		trials = append(acrossClients("Back up"+name, job{op: "backup", size: files}), joining("Join"+name, files))
		runTrials(trials...)
	}
}

func acrossClients(name string, j job) (trials []trial) {
	j.length = duration(*seconds) / 5
	for _, route := range []string{"direct", "relayed"} {
		r := newRow(name+", "+route, microseconds, nil)
		trials = append(trials, newTrial(func(c *cluster) []sample {
			if j.address = c.master().address; route == "relayed" {
				j.address = c.follower().local
			}
			for _, client := range list(*clientsFlag) {
				if family, _, _ := strings.Cut(j.op, "-"); !slices.Contains(workers[client].lacks, family) {
					r.add(client, microseconds.of(j.run(c, client)...))
				}
			}
			return nil
		}, r))
	}
	return trials
}

// growTo makes sure that the cell has the first so many files of the pool.
func growTo(session chubbyConn, files int) {
	if !get(session.Exists(ctx, poolPath(files-1))) {
		session.writeAll(0, files, poolPath)
	}
}

// joining counts from the invitation until the new replica has every file.
func joining(name string, files int) trial {
	r := newRow(name, microseconds, nil)
	return newTrial(func(c *cluster) []sample {
		session := dialChubby(c.master().address, false)
		defer session.close()
		growTo(session, files)
		var s *server
		took := timed(func() {
			s = c.addMember("j"+filepath.Base(freshPath()), "join", c.invite("replica"))
			eventually("a new replica", func() bool { return s.metric("nodes") > float64(files) })
		})
		must(session.RemoveMember(ctx, s.name))
		s.kill()
		r.add("command", microseconds.of(took))
		return nil
	}, r)
}

func (j job) inGo(string) []time.Duration {
	if j.needsClient() {
		return j.throughGoClient()
	}
	session := dialChubby(j.address, j.op != "fetch" && j.op != "list")
	defer session.close()
	data := j.data()
	read := func() {
		if got := get(session.read(j.path)); len(got) != j.size {
			fail("read %d bytes of %d", len(got), j.size)
		}
	}
	call := map[string]func(){
		"connect":     func() { dialChubby(j.address, true).close() },
		"lock":        func() { cycle(session, j.path) },
		"write":       func() { must(session.write(j.path, data)) },
		"read":        read,
		"fetch":       read,
		"transaction": func() { session.writeAll(0, j.size, j.child) },
		"list":        func() { check(len(get(session.List(ctx, j.path))) == j.size, "a listing is incomplete") },
		"backup":      func() { must(session.Backup(ctx, io.Discard)) },
	}[j.op]
	if j.op == "watch" {
		watch := get(session.Watch(ctx, j.path, false))
		call = func() {
			must(session.write(j.path, data))
			awaitChange(watch)
		}
	}
	return j.repeat(call)
}

func (j job) repeat(call func()) []time.Duration {
	batch := j.batch()
	took := repeat(j.length, func() {
		for range batch {
			call()
		}
	})
	for i := range took {
		took[i] /= time.Duration(batch)
	}
	return took
}

// byCommand times whole processes.
func (j job) byCommand(string) []time.Duration {
	data := j.data()
	chubby := func(input []byte, args ...string) string {
		return run(input, append([]string{*chubbyBinary, "--cell", j.address}, args...)...)
	}
	call := map[string]func(){
		"connect": func() { chubby(nil, "stat", "/") },
		"lock":    func() { chubby(nil, "lock", j.path, "true") },
		"write":   func() { chubby(data, "put", j.path) },
		"fetch":   func() { check(chubby(nil, "cat", j.path) == string(data), "cat gave other contents") },
		"list":    func() { check(countLines(chubby(nil, "ls", j.path)) == j.size, "ls is incomplete") },
		"backup":  func() { chubby(nil, "backup", filepath.Join(scratch, "backup")) },
	}[j.op]
	if j.op == "watch" {
		watch := converse(*chubbyBinary, "--cell", j.address, "watch", j.path)
		defer watch.kill()
		watch.expect("") // that it is active
		call = func() {
			chubby(data, "put", j.path)
			watch.expect("changed")
		}
	}
	return repeat(j.length, call)
}
