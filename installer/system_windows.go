package installer

import (
	"errors"
	"fmt"
	"path/filepath"
	"time"
	"unsafe"

	"github.com/kardianos/service"
	"golang.org/x/sys/windows"
	"golang.org/x/sys/windows/svc"
	"golang.org/x/sys/windows/svc/eventlog"
	"golang.org/x/sys/windows/svc/mgr"

	"chubby/internal/wire"
)

// LogHint says where the service's log is.
const LogHint = "the Application event log (source chubby)"

const (
	restartDelay = 500 * time.Millisecond
	startTimeout = 5 * time.Minute
	stopTimeout  = 30 * time.Second
	pollInterval = 20 * time.Millisecond
)

// DefaultDataDir is where the service keeps its member, unless it is told otherwise.
func DefaultDataDir() string {
	shared, err := windows.KnownFolderPath(windows.FOLDERID_ProgramData, 0)
	if err != nil {
		shared = `C:\ProgramData`
	}
	return filepath.Join(shared, serviceName)
}

// controlManager is a Windows host.
type controlManager struct{}

// New never fails on Windows.
func New() (*Manager, error) { return &Manager{controlManager{}}, nil }

func (controlManager) lock() (func(), error) {
	manager, err := mgr.Connect()
	if errors.Is(err, windows.ERROR_ACCESS_DENIED) {
		return nil, wire.Errorf(wire.Code_PERMISSION_DENIED, "only an administrator can manage the service; run this from an elevated prompt")
	} else if err != nil {
		return nil, err
	}
	_ = manager.Disconnect()
	mutex, err := windows.CreateMutex(nil, false, windows.StringToUTF16Ptr(`Global\chubby-service-command`))
	unlock := func() { _ = windows.CloseHandle(mutex) }
	if errors.Is(err, windows.ERROR_ALREADY_EXISTS) {
		unlock()
		return nil, errBusy
	}
	return unlock, err
}

// withService opens the service with no more rights than asked for, so that any user can query it.
func withService(access uint32, use func(*mgr.Service) error) error {
	manager, err := windows.OpenSCManager(nil, nil, windows.SC_MANAGER_CONNECT)
	if err != nil {
		return err
	}
	defer func() { _ = windows.CloseServiceHandle(manager) }()
	handle, err := windows.OpenService(manager, windows.StringToUTF16Ptr(serviceName), access)
	if err != nil {
		return err
	}
	s := &mgr.Service{Name: serviceName, Handle: handle}
	defer s.Close()
	return use(s)
}

func (controlManager) status() (status Status, err error) {
	err = withService(windows.SERVICE_QUERY_STATUS|windows.SERVICE_QUERY_CONFIG, func(s *mgr.Service) error {
		config, err1 := baseConfig(s)
		now, err2 := s.Query()
		words, err3 := windows.DecomposeCommandLine(config.BinaryPathName)
		if err := errors.Join(err1, err2, err3); err != nil {
			return err
		}
		if len(words) != 1+len(runArguments("")) {
			return wire.Errorf(wire.Code_CONFLICT, "the service %s is not as `chubby service install` makes it; remove it with `sc delete %[1]s`", serviceName)
		}
		status = Status{stateOf(now), int(now.ProcessId), Service{words[0], words[len(words)-1]}}
		return nil
	})
	if errors.Is(err, windows.ERROR_SERVICE_DOES_NOT_EXIST) {
		return Status{State: NotInstalled}, nil
	}
	return status, err
}

func stateOf(now svc.Status) State {
	switch {
	case now.State == svc.Running:
		return Running
	case now.State == svc.StartPending:
		return Starting
	case now.State == svc.StopPending:
		return Stopping
	case now.Win32ExitCode != 0 && now.Win32ExitCode != uint32(windows.ERROR_SERVICE_NEVER_STARTED):
		return Failing
	}
	return Stopped
}

func runArguments(dataDir string) []string { return []string{"service", "run", "--data", dataDir} }

func (c controlManager) register(target Service, u *undo) error {
	if status, err := c.status(); err != nil {
		return err
	} else if status.State != NotInstalled {
		return withService(windows.SERVICE_ALL_ACCESS, configure)
	}
	u.add(c.unregister)
	s, err := service.New(nil, &service.Config{
		Name: serviceName, DisplayName: description, Description: "Keeps locks and small files for this host's programs.",
		Executable: target.Executable, Arguments: runArguments(target.DataDir), UserName: serviceAccount,
	})
	if err != nil {
		return err
	}
	return inTurn(
		func() error { return openFirewall(target.Executable) },
		s.Install,
		func() error { return withService(windows.SERVICE_ALL_ACCESS, configure) },
	)
}

// configure puts the service's own SID in its token, and has it started at boot and after every
// kind of failure. Windows repeats the last recovery action for ever.
func configure(s *mgr.Service) error {
	sidType := uint32(windows.SERVICE_SID_TYPE_UNRESTRICTED)
	const forgetAfterSeconds = 24 * 60 * 60
	return errors.Join(
		setStartType(s, windows.SERVICE_AUTO_START),
		windows.ChangeServiceConfig2(s.Handle, windows.SERVICE_CONFIG_SERVICE_SID_INFO, (*byte)(unsafe.Pointer(&sidType))),
		s.SetRecoveryActions([]mgr.RecoveryAction{{Type: mgr.ServiceRestart, Delay: restartDelay}}, forgetAfterSeconds),
		s.SetRecoveryActionsOnNonCrashFailures(true),
	)
}

// unregister copes with any half-made installation, which the library's Uninstall does not.
func (controlManager) unregister() error {
	closeFirewall()
	_ = eventlog.Remove(serviceName) // fails where there is none
	err := withService(windows.DELETE, (*mgr.Service).Delete)
	if errors.Is(err, windows.ERROR_SERVICE_DOES_NOT_EXIST) || errors.Is(err, windows.ERROR_SERVICE_MARKED_FOR_DELETE) {
		return nil
	}
	return err
}

func (controlManager) start() error {
	return withService(windows.SERVICE_START|windows.SERVICE_QUERY_STATUS, func(s *mgr.Service) error {
		if err := s.Start(); err != nil && !errors.Is(err, windows.ERROR_SERVICE_ALREADY_RUNNING) {
			return fmt.Errorf("the service did not start: %w; see %s, and keep chubby.exe where all users can read it, such as under Program Files", err, LogHint)
		}
		now, err := awaitSteadyState(s, startTimeout)
		if err == nil && now.State != svc.Running {
			return fmt.Errorf("the service did not start; the reason is in %s", LogHint)
		}
		return err
	})
}

// stop also waits for the process to end. It keeps chubby.exe open for a moment after it has reported that it has
// stopped, and an upgrade could not replace that file.
func (controlManager) stop() error {
	return withService(windows.SERVICE_ALL_ACCESS, func(s *mgr.Service) error {
		now, err := awaitSteadyState(s, startTimeout)
		if err == nil && stateOf(now) == Failing {
			now, err = cancelRestart(s)
		}
		if err != nil || now.State == svc.Stopped {
			return err
		}
		process, gone := windows.OpenProcess(windows.SYNCHRONIZE, false, now.ProcessId)
		if gone == nil {
			defer func() { _ = windows.CloseHandle(process) }()
		}
		if _, err := s.Control(svc.Stop); err != nil && !errors.Is(err, windows.ERROR_SERVICE_NOT_ACTIVE) {
			return err
		}
		if gone == nil {
			_, _ = windows.WaitForSingleObject(process, uint32(stopTimeout.Milliseconds()))
		}
		if now, err = awaitSteadyState(s, stopTimeout); err == nil && now.State != svc.Stopped {
			return fmt.Errorf("the service (process %d) did not stop; see %s", now.ProcessId, LogHint)
		}
		return err
	})
}

// cancelRestart stops a service that keeps failing. Windows has queued its next start, and cannot cancel that.
// But it drops a start that finds the service disabled, so the service is disabled until that moment has passed.
func cancelRestart(s *mgr.Service) (svc.Status, error) {
	config, err := baseConfig(s)
	if err == nil {
		err = setStartType(s, windows.SERVICE_DISABLED)
	}
	if err != nil {
		return svc.Status{}, err
	}
	now, err := awaitSteadyState(s, startTimeout) // it may have been started just now
	if err == nil && now.State == svc.Stopped {
		time.Sleep(3 * restartDelay)
	}
	return now, errors.Join(err, setStartType(s, config.StartType))
}

func setStartType(s *mgr.Service, startType uint32) error {
	return windows.ChangeServiceConfig(s.Handle, windows.SERVICE_NO_CHANGE, startType, windows.SERVICE_NO_CHANGE, nil, nil, nil, nil, nil, nil, nil)
}

// baseConfig returns the command line and the start type. Service.Config would also ask for optional settings,
// and fail if any one cannot be read.
func baseConfig(s *mgr.Service) (mgr.Config, error) {
	var buffer struct {
		windows.QUERY_SERVICE_CONFIG
		_ [8<<10 - unsafe.Sizeof(windows.QUERY_SERVICE_CONFIG{})]byte // for its strings, up to the call's limit
	}
	var needed uint32
	err := windows.QueryServiceConfig(s.Handle, &buffer.QUERY_SERVICE_CONFIG, uint32(unsafe.Sizeof(buffer)), &needed)
	return mgr.Config{StartType: buffer.StartType, BinaryPathName: windows.UTF16PtrToString(buffer.BinaryPathName)}, err
}

// awaitSteadyState waits until the service is neither starting nor stopping, or the time is up.
func awaitSteadyState(s *mgr.Service, timeout time.Duration) (svc.Status, error) {
	for deadline := time.Now().Add(timeout); ; time.Sleep(pollInterval) {
		now, err := s.Query()
		if err != nil || now.State != svc.StartPending && now.State != svc.StopPending || time.Now().After(deadline) {
			return now, err
		}
	}
}

// openFirewall admits traffic to the service alone, on whichever port its settings name.
func openFirewall(executable string) error {
	closeFirewall()
	return firewall("add", "dir=in", "action=allow", "service="+serviceName, "program="+executable)
}

func closeFirewall() { _ = firewall("delete") } // fails where there is no rule

func firewall(verb string, args ...string) error {
	system, err := windows.GetSystemDirectory()
	if err == nil {
		_, err = output(filepath.Join(system, "netsh.exe"), append([]string{"advfirewall", "firewall", verb, "rule", "name=" + description}, args...)...)
	}
	return err
}
