package proctree

import (
	"os"
	"os/exec"

	"golang.org/x/sys/windows"
)

// start runs the line in a job object of its own, which kill ends, and so does this process's death until done.
func (h Hook) start() (cmd *exec.Cmd, kill, done func(), err error) {
	t, err := newTree()
	if err != nil {
		return nil, nil, nil, err
	}
	done = func() {
		_ = t.setLimits(0)
		_ = windows.CloseHandle(t.job)
	}
	cmd = throughShell("", h.Line)
	h.connect(cmd)
	cmd.SysProcAttr.CreationFlags = windows.CREATE_NEW_PROCESS_GROUP // Ctrl-C is not for the hook
	if err := t.startInJob(cmd); err != nil {
		done()
		return nil, nil, nil, err
	}
	return cmd, t.kill, done, nil
}

// OnFile returns a command that runs a user's line, such as %EDITOR%, with a file's path as its last argument.
func OnFile(line, path string) *exec.Cmd {
	cmd := throughShell(" /v:off", line+` "%CHUBBY_FILE%"`)
	cmd.Env = append(os.Environ(), "CHUBBY_FILE="+path)
	return cmd
}
