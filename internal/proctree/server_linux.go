package proctree

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"syscall"

	"golang.org/x/sys/unix"
)

// StartServer runs a program with this process's streams. It gets TERM if this process is killed.
func StartServer(args []string) (*Server, error) {
	cmd := exec.Command(args[0], args[1:]...)
	if errors.Is(cmd.Err, exec.ErrDot) {
		cmd.Err = nil
	}
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: unix.SIGTERM}
	restore := ignoreAsTheCallerDid()
	err := cmd.Start()
	restore()
	if err != nil {
		return nil, StartError{fmt.Errorf("cannot run %s: %w", args[0], errors.Unwrap(err))}
	}
	exited := make(chan struct{})
	s := &Server{Exited: exited, signal: func(sig os.Signal) {
		if !fromKeyboard(sig) {
			_ = cmd.Process.Signal(sig)
		}
	}}
	go func() {
		_ = cmd.Wait()
		s.code = shellStatus(unix.WaitStatus(cmd.ProcessState.Sys().(syscall.WaitStatus)))
		close(exited)
	}()
	return s, nil
}

// MeansStop reports whether a server takes a signal as the order to stop. With the others it is told to reload and the like.
func MeansStop(sig os.Signal) bool {
	return sig == unix.SIGTERM || sig == unix.SIGINT || sig == unix.SIGQUIT
}
