package installer

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/kardianos/service"

	"chubby/internal/fsutil"
	"chubby/internal/wire"
)

// LogHint says where the service's log is.
const LogHint = "`journalctl -u chubby`"

const (
	unitName     = serviceName + ".service"
	unitFile     = "etc/systemd/system/" + unitName
	tmpfilesFile = "etc/tmpfiles.d/" + serviceName + ".conf"
	socketFolder = "run/" + serviceName
	bootedMark   = "run/systemd/system"

	// tmpfilesText makes the socket's folder at boot, before a container can ask to mount it.
	tmpfilesText = "d /" + socketFolder + " 0755 " + serviceName + " " + serviceName + "\n"
)

// DefaultDataDir is where the service keeps its member, unless it is told otherwise.
func DefaultDataDir() string { return "/var/lib/" + serviceName }

// systemd is a Linux host. It reaches the system only through its fields, so that tests can replace them.
type systemd struct {
	root    string
	run     func(program string, args ...string) (string, error)
	library func(service.Interface, *service.Config) (service.Service, error)
}

// New refuses a host that is not run by systemd.
func New() (*Manager, error) {
	s := &systemd{root: "/", run: output, library: service.New}
	return &Manager{s}, s.checkBooted(service.Platform())
}

// checkBooted keeps the library from falling back on an init script, which would never restart the daemon.
func (s *systemd) checkBooted(platform string) error {
	if _, err := os.Stat(s.path(bootedMark)); err != nil || platform != "linux-systemd" {
		return errors.New("this machine is not run by systemd, which the service needs; " +
			"prepare a folder with `chubby init` or `chubby join`, and have your own supervisor run `chubby serve --data DIR`")
	}
	return nil
}

func (s *systemd) path(name string) string { return filepath.Join(s.root, name) }

func (s *systemd) do(program string, args ...string) error {
	_, err := s.run(program, args...)
	return err
}

func (s *systemd) lock() (func(), error) {
	if os.Geteuid() != 0 {
		return nil, wire.Errorf(wire.Code_PERMISSION_DENIED, "only root can manage the service; run this with sudo")
	}
	units, err := os.Open(filepath.Dir(s.path(unitFile)))
	if err != nil {
		return nil, err
	}
	if _, err := fsutil.TryLock(units); err != nil {
		units.Close()
		return nil, errBusy
	}
	return func() { units.Close() }, nil
}

// installed returns what the unit runs. An interrupted installation can leave an empty unit, which counts as none.
func (s *systemd) installed() (Service, bool, error) {
	path := s.path(unitFile)
	info, err := os.Lstat(path)
	if errors.Is(err, fs.ErrNotExist) || err == nil && info.Mode().IsRegular() && info.Size() == 0 {
		return Service{}, false, nil
	}
	text, err := os.ReadFile(path)
	found, ours := serviceIn(string(text))
	if err == nil && !ours {
		err = wire.Errorf(wire.Code_CONFLICT, "%s is not as `chubby service install` writes it; manage it with systemctl, or remove it", path)
	}
	return found, ours, err
}

// status asks systemd itself. The library would report a service that crashes over and over as running.
func (s *systemd) status() (Status, error) {
	found, installed, err := s.installed()
	if !installed {
		return Status{State: NotInstalled}, err
	}
	text, err := s.run("systemctl", "show", "--property=ActiveState,SubState,MainPID", unitName)
	facts := map[string]string{}
	for line := range strings.FieldsSeq(text) {
		key, value, _ := strings.Cut(line, "=")
		facts[key] = value
	}
	status := Status{State: stateOf(facts["ActiveState"], facts["SubState"]), Service: found}
	status.PID, _ = strconv.Atoi(facts["MainPID"])
	return status, err
}

func stateOf(active, sub string) State {
	switch {
	case strings.Contains(sub, "auto-restart"):
		return Failing
	case active == "active":
		return Running
	case active == "activating":
		return Starting
	case active == "deactivating":
		return Stopping
	}
	return Stopped
}

func (s *systemd) register(target Service, u *undo) error {
	if _, installed, err := s.installed(); err != nil {
		return err
	} else if installed {
		return s.do("systemctl", "enable", unitName)
	}
	u.add(s.unregister)
	// The unit goes in as data, so that nothing in a path can be read as the library's template syntax.
	unit, err := s.library(nil, &service.Config{
		Name: serviceName, Executable: target.Executable, Description: unitFor(target),
		Option: service.KeyValue{"SystemdScript": "{{Description}}"},
	})
	if err != nil {
		return err
	}
	return inTurn(
		func() error { return os.RemoveAll(s.path(unitFile)) },
		func() error { return makeFolders(filepath.Dir(s.path(tmpfilesFile)), new(undo)) },
		func() error { return fsutil.WritePublicFile(s.path(tmpfilesFile), []byte(tmpfilesText)) },
		unit.Install,
		func() error { return fsutil.Publish(s.path(unitFile)) },
	)
}

// unregister copes with any half-made installation, which the library's Uninstall does not.
//
// The tmpfiles entry is written first and removed last. If there is neither that nor a unit, nothing of this
// installer's is left, and the socket's folder may belong to a daemon that is run in some other way.
func (s *systemd) unregister() error {
	_, noUnit := os.Lstat(s.path(unitFile))
	if _, noEntry := os.Lstat(s.path(tmpfilesFile)); noUnit != nil && noEntry != nil {
		return nil
	}
	_ = s.do("systemctl", "reset-failed", unitName) // these two fail for a unit that is not there
	_ = s.do("systemctl", "disable", unitName)
	return errors.Join(
		os.RemoveAll(s.path(unitFile)),
		s.removeDropIn(),
		os.RemoveAll(s.path(socketFolder)), // while it exists, clients wait for the service
		os.RemoveAll(s.path(tmpfilesFile)),
		s.do("systemctl", "daemon-reload"),
	)
}

// start waits for the daemon's notice of readiness, and quotes its log if it fails.
func (s *systemd) start() error {
	_ = s.writeDropIn() // a read-only /etc must not keep the member down
	if s.do("systemctl", "start", unitName) == nil {
		return nil
	}
	_ = s.do("journalctl", "--sync")
	log, _ := s.run("journalctl", "--unit", unitName, "--lines=8", "--output=cat", "--no-pager")
	return fmt.Errorf("the service did not start; %s ends:\n%s", LogHint, strings.TrimSpace(log))
}

func (s *systemd) stop() error { return s.do("systemctl", "stop", unitName) }
