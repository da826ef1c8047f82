//go:build linux

package main

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"
)

// syncedChange times a write from its sending until a reader of a folder that `chubby sync` keeps has it. The
// command needs time after each change to get ready for the next, and has that only if rested is set.
func syncedChange(files int, rested bool) func(*cluster) []sample {
	return func(c *cluster) []sample {
		const changes = 20
		writer, dir := dialChubby(c.follower().local, false), freshPath()
		defer writer.close()
		writer.writeAll(0, files, func(i int) string { return child(dir, i) })
		folder := filepath.Join(scratch, "synced", dir)
		syncer := start(exec.Command(*chubbyBinary, "--cell", c.follower().local, "sync", dir, folder))
		defer syncer.stop(syscall.SIGTERM)
		defer watchdog("a change to reach the folder").Stop()
		var took []time.Duration
		for i := range changes + 1 {
			took = append(took, timed(func() {
				must(writer.write(child(dir, 0), value(i)))
				for data := []byte(nil); !bytes.Equal(data, value(i)); data, _ = os.ReadFile(filepath.Join(folder, "0")) {
					time.Sleep(100 * time.Microsecond)
				}
			}))
			if rested {
				time.Sleep(50*time.Millisecond + time.Duration(files)*50*time.Microsecond)
			}
		}
		return []sample{milliseconds.of(took[1:]...)} // the first includes the command's start
	}
}
