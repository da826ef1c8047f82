package proctree

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/windows"
)

var passedSignals = []syscall.Signal{syscall.SIGINT, syscall.SIGTERM}

// Run calls hold in this process, and returns its exit code.
func Run(lease time.Duration, hold func(*Guard) int) (int, error) {
	tree, err := newTree()
	if err != nil {
		return 0, fmt.Errorf("cannot make a job object for the command: %w", err)
	}
	return hold(&Guard{Signals: CatchSignals(), lease: lease, tree: tree, shared: new(sharedState)}), nil
}

// tree is a job object, which dies with this process. It has all that the command starts itself,
// but not what a service such as WMI or the Task Scheduler starts for it.
type tree struct {
	changed chan struct{} // the command has exited
	done    chan struct{} // closed once code is set
	code    int
	job     windows.Handle
}

func newTree() (*tree, error) {
	job, err := windows.CreateJobObject(nil, nil)
	if err != nil {
		return nil, err
	}
	t := &tree{changed: make(chan struct{}, 1), done: make(chan struct{}), job: job}
	return t, t.setLimits(windows.JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE)
}

func (t *tree) setLimits(flags uint32) error {
	var limits windows.JOBOBJECT_EXTENDED_LIMIT_INFORMATION
	limits.BasicLimitInformation.LimitFlags = flags
	_, err := windows.SetInformationJobObject(t.job, windows.JobObjectExtendedLimitInformation, uintptr(unsafe.Pointer(&limits)), uint32(unsafe.Sizeof(limits)))
	return err
}

func (t *tree) startCommand(command Command) error {
	name := "the shell"
	if len(command.Args) > 0 {
		name = command.Args[0]
	}
	cmd, err := prepare(command)
	if errors.Is(err, exec.ErrNotFound) {
		return fmt.Errorf("cannot run %s: %w; for a command of cmd.exe, such as echo, use -c", name, err)
	} else if err != nil {
		return fmt.Errorf("cannot run %s: %w", name, err)
	}
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	if err := t.startInJob(cmd); err != nil {
		return fmt.Errorf("cannot run %s: %w", name, err)
	}
	go func() {
		_ = cmd.Wait()
		t.code = cmd.ProcessState.ExitCode()
		close(t.done)
		t.changed <- struct{}{}
	}()
	return nil
}

// startInJob lets a command run only once it is in the job.
func (t *tree) startInJob(cmd *exec.Cmd) error {
	cmd.SysProcAttr.CreationFlags |= windows.CREATE_SUSPENDED
	if err := cmd.Start(); err != nil {
		return cmp.Or(errors.Unwrap(err), err)
	}
	var adoptErr error
	err := cmd.Process.WithHandle(func(process uintptr) { adoptErr = t.adopt(windows.Handle(process)) })
	if err = errors.Join(err, adoptErr); err != nil {
		return fmt.Errorf("cannot put it in a job object: %w", errors.Join(err, cmd.Process.Kill()))
	}
	return nil
}

func (t *tree) adopt(process windows.Handle) error {
	if err := windows.AssignProcessToJobObject(t.job, process); err != nil {
		return err
	}
	if status, _, _ := windows.NewLazySystemDLL("ntdll.dll").NewProc("NtResumeProcess").Call(uintptr(process)); status != 0 {
		return windows.NTStatus(status)
	}
	return nil
}

func (t *tree) exited() bool {
	select {
	case <-t.done:
		return true
	default:
		return false
	}
}

func (t *tree) empty() bool {
	var accounts struct { // JOBOBJECT_BASIC_ACCOUNTING_INFORMATION
		_               [4]int64
		_, _, active, _ uint32
	}
	err := windows.QueryInformationJobObject(t.job, windows.JobObjectBasicAccountingInformation, uintptr(unsafe.Pointer(&accounts)), uint32(unsafe.Sizeof(accounts)), nil)
	return t.exited() && err == nil && accounts.active == 0
}

// signalChild has nothing to do: the console sends its events to the command too.
func (t *tree) signalChild(os.Signal) {}

// terminate kills, since Windows has no gentler request that reaches every process.
func (t *tree) terminate() { t.kill() }
func (t *tree) kill()      { _ = windows.TerminateJobObject(t.job, 1) }

func (t *tree) wakeAt(time.Duration) {}

// terminalModes keeps nothing: a console's modes are left to its shell.
type terminalModes struct{}

func (*terminalModes) save() {}

// processGroup has nothing to do: Windows has no process groups to kill or stop as one.
type processGroup struct{}

func (*processGroup) rejoin() error { return nil }
func (*processGroup) stopped() bool { return false }
