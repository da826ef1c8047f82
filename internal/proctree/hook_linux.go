package proctree

import (
	"io"
	"os"
	"os/exec"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// gate holds a line back until its process group has been recorded. If this process were killed between the
// start and the record, the watchdog could not find what the line had begun.
const gate = `read -r _ <&3 && exec /bin/sh -c "$0" 3<&-`

// start runs the line in a process group of its own, which kill ends.
func (h Hook) start() (cmd *exec.Cmd, kill, done func(), err error) {
	closed, open, err := os.Pipe()
	if err != nil {
		return nil, nil, nil, err
	}
	defer closed.Close()
	defer open.Close()
	cmd = exec.Command("/bin/sh", "-c", gate, h.Line)
	if h.connect(cmd); !takesOutput(os.Stderr) {
		if cmd.Stderr = nil; h.Stdout == nil {
			cmd.Stdout = nil
		}
	}
	finishRelay := func() {}
	if h.Relay != nil && cmd.Stderr != nil {
		if finishRelay, err = relayOutput(cmd, h.Relay); err != nil {
			return nil, nil, nil, err
		}
	}
	cmd.ExtraFiles = []*os.File{closed}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: unix.SIGKILL}
	if err := cmd.Start(); err != nil {
		finishRelay()
		return nil, nil, nil, err
	}
	group, done := cmd.Process.Pid, finishRelay
	if h.group != nil {
		h.group(group)
		done = func() {
			h.group(0)
			finishRelay()
		}
	}
	_, _ = open.WriteString("\n") // if this fails, so does the gate
	return cmd, func() { killGroup(group) }, done, nil
}

// relayOutput copies what a command prints to a writer. Call finish once the command has ended.
func relayOutput(cmd *exec.Cmd, to io.Writer) (finish func(), err error) {
	reader, writer, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	cmd.Stdout, cmd.Stderr = writer, writer
	copied := make(chan error, 1)
	go func() {
		_, err := io.Copy(to, reader)
		copied <- err
	}()
	return func() {
		defer reader.Close()
		_, _ = writer.Close(), reader.SetReadDeadline(time.Now().Add(inputGrace))
		if <-copied == nil {
			return
		}
		// The line has left something running, such as a server that it restarted. That would die of SIGPIPE once
		// this process had exited, so the pipe gets a reader that lasts as long as it does.
		cat := exec.Command("cat")
		cat.Stdin, cat.Stdout, cat.SysProcAttr = reader, os.Stderr, &syscall.SysProcAttr{Setpgid: true}
		if cat.Start() == nil {
			go func() { _ = cat.Wait() }()
		}
	}, nil
}

// takesOutput is false for a pipe whose reader has gone or stalled, and for a terminal that has hung up. A line that
// printed there would die or wait at every try, and it may be the one that makes a leader step down.
func takesOutput(out *os.File) bool {
	polled := []unix.PollFd{{Fd: int32(out.Fd()), Events: unix.POLLOUT}}
	_, err := unix.Poll(polled, 0)
	return err != nil || polled[0].Revents == unix.POLLOUT
}

func killGroup(id int) { _ = unix.Kill(-id, unix.SIGKILL) }

// OnFile returns a command that runs a user's line, such as $EDITOR, with a file's path as its last argument.
func OnFile(line, path string) *exec.Cmd {
	return exec.Command("/bin/sh", "-c", line+` "$1"`, "sh", path)
}
