// Package installer runs a member as a system service, under systemd or Windows.
// It knows accounts, folders and service managers, and nothing of cells.
package installer

import (
	"errors"
	"fmt"
	"os/exec"
	"strings"

	"chubby/internal/wire"
)

const (
	serviceName = "chubby"
	description = "Chubby lock service"
)

// Service is what a service manager is told to run. Both paths are absolute.
type Service struct {
	Executable string `json:"executable,omitempty"`
	DataDir    string `json:"data,omitempty"`
}

// State is what the service is doing.
type State string

// The states of the service.
const (
	NotInstalled State = "not installed"
	Stopped      State = "stopped"
	Starting     State = "starting"
	Running      State = "running" // serving its socket and port, with or without a quorum
	Stopping     State = "stopping"
	Failing      State = "failing" // it ended by itself, and will be started again
)

// Status is the service manager's view of the service.
type Status struct {
	State State `json:"state"`
	PID   int   `json:"pid,omitempty"`
	Service
}

// system is one kind of host. Its methods can be repeated: they change nothing that is already as it should be.
// Those that take an undo add to it a step that takes back each change.
type system interface {
	// lock refuses callers who may not manage services, and keeps other managers out until unlock.
	lock() (unlock func(), err error)
	status() (Status, error)
	addAccount(*undo) error
	// check refuses what the service's account could not run or safely keep data in.
	check(Service) error
	// own gives the data folder to the service's account, and closes it to others.
	own(dir string, u *undo) error
	// register has the service start at boot, and after a failure.
	register(Service, *undo) error
	unregister() error
	// start returns once the service is running, and stop once its process is gone.
	start() error
	stop() error
}

// Manager looks after this host's service.
type Manager struct{ system system }

// Status needs no privileges.
func (m *Manager) Status() (Status, error) { return m.system.status() }

// Permitted refuses a caller who may not manage the service now.
func (m *Manager) Permitted() error { return m.locked(func(Status) error { return nil }) }

// Start returns once the service serves, which takes no quorum.
func (m *Manager) Start() error { return m.control(m.system.start) }

// Stop returns once the service's port and files are free.
func (m *Manager) Stop() error { return m.control(m.system.stop) }

// Restart also starts a service that was stopped.
func (m *Manager) Restart() error { return m.control(m.system.stop, m.system.start) }

func (m *Manager) control(actions ...func() error) error {
	return m.locked(func(status Status) error {
		if status.State == NotInstalled {
			return wire.Errorf(wire.Code_NOT_FOUND, "the service is not installed; see `chubby service install --help`")
		}
		return inTurn(actions...)
	})
}

// Uninstall stops and removes the service, and returns what it was. The data folder stays,
// and so does the account that owns it.
func (m *Manager) Uninstall() (was Status, err error) {
	err = m.locked(func(status Status) error {
		if was = status; status.State == NotInstalled {
			return m.system.unregister() // whatever an interrupted run left
		}
		return inTurn(m.system.stop, m.system.unregister)
	})
	return was, err
}

func (m *Manager) locked(action func(Status) error) error {
	unlock, err := m.system.lock()
	if err != nil {
		return err
	}
	defer unlock()
	status, err := m.system.status()
	if err != nil {
		return err
	}
	return action(status)
}

var errBusy = wire.Errorf(wire.Code_CONFLICT, "another `chubby service` command is running; try again when it has ended")

// inTurn stops at the first failure.
func inTurn(steps ...func() error) error {
	for _, step := range steps {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}

// undo is a stack of steps that take changes back.
type undo []func() error

func (u *undo) add(step func() error) { *u = append(*u, step) }

func (u undo) run() (err error) {
	for i := len(u) - 1; i >= 0; i-- {
		err = errors.Join(err, u[i]())
	}
	return err
}

// output runs one of the system's programs. A failure's error has all that it printed.
func output(program string, args ...string) (string, error) {
	var complaint strings.Builder
	cmd := exec.Command(program, args...)
	cmd.Stderr = &complaint
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%s %s: %w: %s", program, strings.Join(args, " "), err, strings.TrimSpace(complaint.String()+string(out)))
	}
	return string(out), nil
}
