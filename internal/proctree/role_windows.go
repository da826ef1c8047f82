package proctree

import (
	"fmt"
	"os"
	"os/exec"
	"syscall"
	"time"

	"golang.org/x/sys/windows"
)

// orderlyExit is added to the holder's exit code. Whoever kills a process chooses its code, commonly 1, and
// the watchdog must not take that for a holder that has stepped down.
const orderlyExit = 0x43480000

// RunRole calls hold in a second process, which is this program run again with the same arguments, and returns its
// exit code. If that process is killed, the result is ErrGuardKilled, and the caller must take the role away.
func RunRole(lease time.Duration, hold func(RoleGuard) int) (int, error) {
	signals := CatchSignals()
	if os.Getenv(holderVariable) == "" {
		return watchRole(signals)
	}
	if err := os.Unsetenv(holderVariable); err != nil {
		return 0, err
	}
	go func() { // standard input is the lifeline: a byte stands for Ctrl-C, and its end for the watchdog's death
		sig := os.Interrupt
		if _, err := os.Stdin.Read(make([]byte, 1)); err != nil {
			sig = os.Kill
		}
		signals <- sig
	}()
	return orderlyExit + hold(RoleGuard{&Guard{Signals: signals, lease: lease, tree: new(tree), shared: new(sharedState)}}), nil
}

func watchRole(signals <-chan os.Signal) (int, error) {
	self, err := os.Executable()
	if err != nil {
		return 0, err
	}
	holder := exec.Command(self, os.Args[1:]...)
	holder.Env, holder.Stdout, holder.Stderr = append(os.Environ(), holderVariable+"=1"), os.Stdout, os.Stderr
	holder.SysProcAttr = &syscall.SysProcAttr{CreationFlags: windows.CREATE_NEW_PROCESS_GROUP}
	lifeline, err := holder.StdinPipe()
	if err == nil {
		err = holder.Start()
	}
	if err != nil {
		return 0, fmt.Errorf("cannot start the process that holds the lock: %w", err)
	}
	go func() {
		<-signals
		_, _ = lifeline.Write([]byte{0})
	}()
	_ = holder.Wait()
	if code := holder.ProcessState.ExitCode() - orderlyExit; code >= 0 && code < 256 {
		return code, nil
	}
	return 0, ErrGuardKilled
}
