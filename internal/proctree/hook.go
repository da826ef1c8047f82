package proctree

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"time"
)

// inputGrace is how long a hook that has exited is waited for, if something that it started still has its
// standard input open and does not read it.
const inputGrace = 100 * time.Millisecond

// Hook is a user's line for the system's shell: /bin/sh, or cmd.exe on Windows. Values reach it in variables
// and on standard input, so that the shell never takes one for code.
type Hook struct {
	Name    string // for errors, such as --check
	Line    string // an empty one succeeds at once
	Timeout time.Duration
	Env     []string // added to this process's environment
	Input   []byte
	Stdout  *os.File // by default standard error, which keeps standard output for the program's own results
	// Relay, if set, takes the line's output on Linux, and must not block. It is for a line that must finish even if
	// the reader of standard error stalls.
	Relay io.Writer

	// group is told the hook's process group before the line begins, and 0 when it has ended.
	group func(int)
}

// With returns the hook with more variables, each as NAME=VALUE.
func (h Hook) With(env ...string) Hook {
	h.Env = append(env[:len(env):len(env)], h.Env...)
	return h
}

// Run returns nil if the line exits with 0. If the context or the timeout ends first, the shell and what it has
// started are killed. What a line leaves running when it exits, such as a server, is left alone.
func (h Hook) Run(ctx context.Context) error {
	if h.Line == "" {
		return nil
	}
	if h.Timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, h.Timeout, fmt.Errorf("it took more than %v", h.Timeout))
		defer cancel()
	}
	if ctx.Err() != nil {
		return fmt.Errorf("%s was not run: %w", h.Name, context.Cause(ctx))
	}
	cmd, kill, done, err := h.start()
	if err != nil {
		return fmt.Errorf("cannot run %s: %w", h.Name, err)
	}
	defer done()
	exited := make(chan error, 1)
	go func() { exited <- cmd.Wait() }()
	select {
	case err = <-exited:
	case <-ctx.Done():
		kill()
		return fmt.Errorf("%s was killed: %w", h.Name, context.Cause(ctx))
	}
	if cmd.ProcessState == nil || !cmd.ProcessState.Success() {
		return fmt.Errorf("%s failed: %w", h.Name, err)
	}
	return nil
}

// connect gives a command the hook's variables and streams.
func (h Hook) connect(cmd *exec.Cmd) {
	cmd.Env = append(os.Environ(), h.Env...)
	cmd.Stdout, cmd.Stderr, cmd.WaitDelay = cmp.Or(h.Stdout, os.Stderr), os.Stderr, inputGrace
	if len(h.Input) > 0 {
		cmd.Stdin = bytes.NewReader(h.Input)
	}
}
