package proctree

import (
	"fmt"
	"os"
	"unsafe"

	"golang.org/x/sys/unix"
)

// job is the watcher's process group, as the holder sees it.
//
// `timeout -s KILL chubby lock ...` kills that whole group. A holder that died with it would leave
// its request in the queue, where it would be granted and block everyone for a lease. So the holder
// waits outside the group, and returns only for the moment in which it starts the command there.
type job struct {
	watcher int
	group   int       // 0 while the holder is in it
	onTTOU  sigaction // as it was in the group
}

// sigaction is the kernel's struct of that name, whose first word is the handler.
type sigaction [4]uint64

const ignoreSignal = 1 // SIG_IGN

func (j *job) leave() error {
	j.watcher, j.group = os.Getppid(), unix.Getpgrp()
	if j.group == 0 {
		return nil // the group belongs to an outer pid namespace, so there would be no way back
	}
	// Under `stty tostop`, a message from outside the foreground group would stop the holder.
	// os/signal could ignore TTOU too, but could not put it back for the command.
	setAction(unix.SIGTTOU, &sigaction{ignoreSignal}, &j.onTTOU)
	return unix.Setpgid(0, 0)
}

func (j *job) rejoin() error {
	if j.group == 0 {
		return nil
	}
	if err := unix.Setpgid(0, j.group); err != nil {
		return fmt.Errorf("cannot start the command in the process group of chubby lock: %w", err)
	}
	j.group = 0
	setAction(unix.SIGTTOU, &j.onTTOU, nil)
	return nil
}

func (j *job) stopped() bool {
	watcher, err := readProcess(j.watcher)
	return err == nil && watcher.stopped
}

func setAction(sig unix.Signal, action, previous *sigaction) {
	const maskBytes = 8
	_, _, _ = unix.RawSyscall6(unix.SYS_RT_SIGACTION, uintptr(sig), uintptr(unsafe.Pointer(action)), uintptr(unsafe.Pointer(previous)), maskBytes, 0, 0)
}
