package proctree

import (
	"cmp"
	"errors"
	"os"
	"os/exec"
	"syscall"

	"golang.org/x/sys/unix"
)

// StartServer runs a program with this process's streams. It gets TERM if this process is killed.
func StartServer(args []string) (*Server, error) {
	var cmd *exec.Cmd
	err := startProgram(args, func(path string, args []string) error {
		cmd = &exec.Cmd{Path: path, Args: args, Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr}
		cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: unix.SIGTERM}
		restore := ignoreAsTheCallerDid()
		defer restore()
		err := cmd.Start()
		return cmp.Or(errors.Unwrap(err), err) // without the path, which the message has already
	})
	if err != nil {
		return nil, StartError{err}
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
