package proctree

import (
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

var passedSignals = []syscall.Signal{unix.SIGHUP, unix.SIGINT, unix.SIGQUIT, unix.SIGTERM, unix.SIGUSR1, unix.SIGUSR2, unix.SIGALRM}

// Run calls hold in the holder, and returns its exit code in both processes. The holder is this
// program run again with the same arguments, which must lead it to the same call.
func Run(lease time.Duration, hold func(*Guard) int) (int, error) {
	return runPair(lease, hold, (*Guard).runWatchdog)
}

func runPair(lease time.Duration, hold func(*Guard) int, watch func(*Guard) (int, error)) (int, error) {
	tree, err := newTree()
	if err != nil {
		return 0, err
	}
	g := &Guard{Signals: CatchSignals(), lease: lease, tree: tree}
	if descriptors := os.Getenv(holderVariable); descriptors != "" {
		if err := g.becomeHolder(descriptors); err != nil {
			return 0, fmt.Errorf("cannot join the watching process (is %s set by mistake?): %w", holderVariable, err)
		}
		return hold(g), nil
	}
	if err := g.startHolder(); err != nil {
		return 0, fmt.Errorf("cannot start the process that holds the lock: %w", err)
	}
	return watch(g)
}

// startHolder lets the holder inherit its two descriptors under the numbers that they have. Passing them
// as 3 and 4 could replace files that the user has opened for the command.
func (g *Guard) startHolder() error {
	memory, err := unix.MemfdCreate("chubby-lock", 0)
	if err != nil {
		return err
	}
	defer unix.Close(memory)
	var lifeline [2]int
	if err := errors.Join(unix.Ftruncate(memory, int64(unsafe.Sizeof(sharedState{}))), unix.Pipe(lifeline[:])); err != nil {
		return err
	}
	defer unix.Close(lifeline[0])
	unix.CloseOnExec(lifeline[1])
	if err := errors.Join(g.mapShared(memory), continueOnClose(lifeline[1])); err != nil {
		return err
	}
	g.tree.skipChild = true
	env := append(os.Environ(), fmt.Sprintf("%s=%d,%d", holderVariable, memory, lifeline[0]))
	return g.tree.start("/proc/self/exe", os.Args, env, nil)
}

// continueOnClose has the kernel wake this process, even from a stop, when a pipe's other end closes.
func continueOnClose(fd int) error {
	_, ownerErr := unix.FcntlInt(uintptr(fd), unix.F_SETOWN, os.Getpid())
	_, signalErr := unix.FcntlInt(uintptr(fd), unix.F_SETSIG, int(unix.SIGCONT))
	_, flagErr := unix.FcntlInt(uintptr(fd), unix.F_SETFL, unix.O_ASYNC)
	return errors.Join(ownerErr, signalErr, flagErr)
}

func (g *Guard) becomeHolder(descriptors string) error {
	var memory, lifeline int
	if _, err := fmt.Sscanf(descriptors, "%d,%d", &memory, &lifeline); err != nil {
		return err
	}
	if err := errors.Join(g.mapShared(memory), unix.Close(memory), os.Unsetenv(holderVariable), g.tree.makeAlarm(), g.group.leave()); err != nil {
		return err
	}
	// `killall chubby` must not kill both processes, which would leave the tree unguarded.
	_ = os.WriteFile("/proc/self/comm", []byte("lock-holder"), 0)
	unix.CloseOnExec(lifeline)
	go func() {
		_, _ = os.NewFile(uintptr(lifeline), "lifeline").Read(make([]byte, 1))
		g.Signals <- os.Kill
	}()
	return nil
}

func (g *Guard) mapShared(memory int) error {
	page, err := unix.Mmap(memory, 0, int(unsafe.Sizeof(sharedState{})), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	if err == nil {
		g.shared = (*sharedState)(unsafe.Pointer(&page[0]))
	}
	return err
}

// runWatchdog passes signals on to the holder until that exits. It ends the tree if the holder does not
// do so in time, or dies first.
func (g *Guard) runWatchdog() (int, error) {
	interrupted := false
	for !g.tree.exited() {
		if g.overdue() {
			g.signalTree()
		}
		if sig := g.awaitEvent(); sig != nil {
			typed := fromKeyboard(sig)
			interrupted = interrupted || typed && sig == unix.SIGINT
			if !typed || !g.shared.started.Load() {
				g.tree.signalChild(sig)
			}
		}
	}
	if g.deadline() != 0 { // the holder died while it had a tree to guard
		g.endTree(func() {})
		g.shared.terminal.restore()
		return 0, ErrGuardKilled
	}
	if g.ending() {
		g.shared.terminal.restore()
	}
	if interrupted && g.tree.code == 128+int(unix.SIGINT) {
		dieOfInterrupt()
	}
	return g.tree.code, nil
}

// fromKeyboard reports whether a signal is one that the terminal has sent to the command as well.
func fromKeyboard(sig os.Signal) bool {
	return (sig == unix.SIGINT || sig == unix.SIGQUIT) && inForeground()
}

// dieOfInterrupt ends this process by SIGINT. After Ctrl-C, a shell stops its script only if the
// program was killed by that signal. After an exit code of 130 it would go on to the next line.
func dieOfInterrupt() {
	signal.Reset(unix.SIGINT)
	_ = unix.Kill(os.Getpid(), unix.SIGINT)
	time.Sleep(time.Second)
}
