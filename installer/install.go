package installer

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"chubby/internal/wire"
)

// Plan is one installation.
type Plan struct {
	Service
	// Prepare makes a member in the data folder, or accepts the one that is there. It refuses a
	// folder that holds anything else, and cleans up after its own failures.
	Prepare func() error
	// Joins says that a cell learns of the member that Prepare makes, which can then not be undone.
	Joins bool
}

// Install sets the service up and starts it. Where that was done before, it changes nothing.
// A failure takes back every change, but for a member that its cell may have admitted.
func (m *Manager) Install(plan Plan) error {
	return m.locked(func(status Status) error {
		if status.State != NotInstalled && status.Service != plan.Service {
			return wire.Errorf(wire.Code_ALREADY_EXISTS, "the service is already installed, running %s on %s; to change either, first run `chubby service uninstall`",
				status.Executable, status.DataDir)
		}
		in := &installation{system: m.system, Plan: plan, fresh: status.State == NotInstalled}
		if err := in.run(); err != nil {
			return errors.Join(err, in.rollBack())
		}
		return nil
	})
}

type installation struct {
	system system
	Plan
	fresh         bool // there was no service
	started       bool // the service may be running
	admitted      bool // the cell may have admitted the member
	data, service undo
}

// run leaves Prepare as late as it can, so that little can fail once an invitation is spent.
func (in *installation) run() error {
	return inTurn(
		func() error { return in.system.addAccount(&in.data) },
		func() error { return in.system.check(in.Service) },
		func() error { return in.system.register(in.Service, &in.service) },
		func() error { return makeFolders(in.DataDir, &in.data) },
		in.prepare,
		func() error { return in.system.own(in.DataDir, &in.data) },
		func() error { in.started = true; return in.system.start() },
	)
}

func (in *installation) prepare() error {
	before, err := namesIn(in.DataDir)
	if err == nil && len(before) == 0 {
		err = in.system.own(in.DataDir, &in.data) // closes the folder to others before it holds a secret
	}
	if err != nil {
		return err
	}
	failure := in.Prepare()
	after, err := namesIn(in.DataDir)
	added := slices.DeleteFunc(after, func(name string) bool { return slices.Contains(before, name) })
	in.admitted = in.Joins && len(added) > 0
	if failure == nil {
		for _, name := range added {
			in.data.add(func() error { return os.RemoveAll(filepath.Join(in.DataDir, name)) })
		}
	}
	return errors.Join(failure, err)
}

func (in *installation) rollBack() error {
	if in.started && !in.fresh {
		return nil // the service was there before, and its manager keeps trying to start it with this data
	}
	if in.started {
		if err := in.system.stop(); err != nil {
			return fmt.Errorf("%w; remove the service with `chubby service uninstall`", err)
		}
	}
	err := in.service.run()
	if in.admitted {
		return errors.Join(err, fmt.Errorf("%s is kept, since the cell may already count on this member; the same command goes on from here", in.DataDir))
	}
	return errors.Join(err, in.data.run())
}

// makeFolders creates dir and its missing parents.
func makeFolders(dir string, u *undo) error {
	if _, err := os.Stat(dir); !errors.Is(err, fs.ErrNotExist) || dir == filepath.Dir(dir) {
		return err
	}
	if err := makeFolders(filepath.Dir(dir), u); err != nil {
		return err
	}
	if err := os.Mkdir(dir, 0o755); err != nil {
		return err
	}
	u.add(func() error { return os.Remove(dir) })
	return os.Chmod(dir, 0o755) // whatever the umask, the service must get through
}

func namesIn(dir string) (names []string, err error) {
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return names, err
}
