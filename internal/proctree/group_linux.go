package proctree

import (
	"fmt"
	"os"
	"unsafe"

	"golang.org/x/sys/unix"
)

// processGroup is the watchdog's process group, as the holder sees it.
//
// `timeout -s KILL chubby lock ...` kills that whole group. A holder that died with it would leave
// its request in the queue, where it would be granted and block everyone for a lease. So the holder
// waits outside the group, and returns only for the moment in which it starts the command there.
type processGroup struct {
	watchdog int
	id       int       // 0 while the holder is in the group
	onTTOU   sigaction // the action for SIGTTOU from before the holder left
}

// sigaction is the kernel's struct of that name, whose first word is the handler.
type sigaction [4]uint64

const ignoreSignal = 1 // SIG_IGN

func (g *processGroup) leave() error {
	g.watchdog, g.id = os.Getppid(), unix.Getpgrp()
	if g.id == 0 {
		return nil // the group's leader is in an outer pid namespace, so the holder could not rejoin it
	}
	// Under `stty tostop`, a process outside the foreground group is stopped by TTOU when it writes a
	// message. So the holder ignores TTOU. It does not use os/signal, which could not put the
	// original action back for the command.
	setAction(unix.SIGTTOU, &sigaction{ignoreSignal}, &g.onTTOU)
	return unix.Setpgid(0, 0)
}

func (g *processGroup) rejoin() error {
	if g.id == 0 {
		return nil
	}
	if err := unix.Setpgid(0, g.id); err != nil {
		return fmt.Errorf("cannot start the command in the process group of chubby lock: %w", err)
	}
	g.id = 0
	setAction(unix.SIGTTOU, &g.onTTOU, nil)
	return nil
}

func (g *processGroup) stopped() bool {
	watchdog, err := readProcess(g.watchdog)
	return err == nil && watchdog.stopped
}

func setAction(sig unix.Signal, action, previous *sigaction) {
	const maskBytes = 8
	_, _, _ = unix.RawSyscall6(unix.SYS_RT_SIGACTION, uintptr(sig), uintptr(unsafe.Pointer(action)), uintptr(unsafe.Pointer(previous)), maskBytes, 0, 0)
}
