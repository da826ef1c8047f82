package installer

import (
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"chubby/internal/wire"
)

var errStaged = errors.New("staged failure")

// fakeHost keeps its changes in a set. The step named failAt fails after making its change.
type fakeHost struct {
	has     map[string]bool
	service Service
	failAt  string
}

func (h *fakeHost) change(what string, u *undo) error {
	if !h.has[what] {
		u.add(func() error { delete(h.has, what); return nil })
		h.has[what] = true
	}
	return h.outcome(what)
}

func (h *fakeHost) outcome(step string) error {
	if strings.Contains(h.failAt, step) {
		return errStaged
	}
	return nil
}

func (h *fakeHost) lock() (func(), error)       { return func() {}, h.outcome("lock") }
func (h *fakeHost) addAccount(u *undo) error    { return h.change("account", u) }
func (h *fakeHost) check(Service) error         { return h.outcome("check") }
func (h *fakeHost) own(_ string, u *undo) error { return h.change("owner", u) }
func (h *fakeHost) start() error                { return h.change("process", new(undo)) }
func (h *fakeHost) stop() error                 { delete(h.has, "process"); return h.outcome("stop") }
func (h *fakeHost) unregister() error           { delete(h.has, "unit"); return nil }

func (h *fakeHost) register(s Service, u *undo) error {
	h.service = s
	return h.change("unit", u)
}

func (h *fakeHost) status() (Status, error) {
	if !h.has["unit"] {
		return Status{State: NotInstalled}, nil
	}
	return Status{State: Running, Service: h.service}, nil
}

type fixture struct {
	*Manager
	host         *fakeHost
	plan         Plan
	root, member string
}

func newFixture(t *testing.T, failAt string) *fixture {
	f := &fixture{host: &fakeHost{has: map[string]bool{}, failAt: failAt}, root: t.TempDir()}
	f.Manager = &Manager{f.host}
	f.plan.Service = Service{"chubby", filepath.Join(f.root, "new", "data")}
	f.member = filepath.Join(f.plan.DataDir, "member")
	f.plan.Prepare = func() error {
		if err := f.host.outcome("prepare"); err != nil {
			return err
		}
		return os.MkdirAll(f.member, 0o700)
	}
	return f
}

func (f *fixture) wantFailure(t *testing.T) {
	t.Helper()
	if err := f.Install(f.plan); !errors.Is(err, errStaged) {
		t.Fatalf("Install = %v, want the staged failure", err)
	}
}

func (f *fixture) wantChanges(t *testing.T, changes ...string) {
	t.Helper()
	want := map[string]bool{}
	for _, change := range changes {
		want[change] = true
	}
	if !maps.Equal(f.host.has, want) {
		t.Errorf("the host has %v, want %v", f.host.has, changes)
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantPresent(t *testing.T, path string, present bool) {
	t.Helper()
	if _, err := os.Lstat(path); errors.Is(err, fs.ErrNotExist) == present {
		t.Errorf("%s: %v, want present = %v", path, err, present)
	}
}

func TestAFailureAtAnyStepLeavesNothing(t *testing.T) {
	for _, step := range []string{"lock", "account", "check", "unit", "owner", "prepare", "process"} {
		t.Run(step, func(t *testing.T) {
			f := newFixture(t, step)
			f.wantFailure(t)
			f.wantChanges(t)
			wantPresent(t, filepath.Join(f.root, "new"), false)
		})
	}
}

func TestAnInvitationIsSpentLast(t *testing.T) {
	for _, step := range []string{"lock", "account", "check", "unit", "owner"} {
		f := newFixture(t, step)
		f.plan.Prepare = func() error { t.Errorf("prepared although %q fails", step); return nil }
		f.wantFailure(t)
	}
}

func TestAnAdmittedMemberOutlivesAFailure(t *testing.T) {
	f := newFixture(t, "process")
	f.plan.Joins = true
	f.wantFailure(t)
	f.wantChanges(t, "account", "owner")
	wantPresent(t, f.member, true)

	f.host.failAt = ""
	must(t, f.Install(f.plan))
	f.wantChanges(t, "account", "owner", "unit", "process")
}

func TestAJoinKeepsItsFolderOnlyIfItLeftSomethingToResume(t *testing.T) {
	f := newFixture(t, "prepare")
	f.plan.Joins = true
	f.wantFailure(t)
	f.wantChanges(t)
	wantPresent(t, f.plan.DataDir, false)

	claim := filepath.Join(f.plan.DataDir, "joining")
	f.plan.Prepare = func() error { return errors.Join(errStaged, os.WriteFile(claim, nil, 0o600)) }
	f.wantFailure(t)
	f.wantChanges(t, "account", "owner")
	wantPresent(t, claim, true)
}

func TestAFailureNeverRemovesEarlierData(t *testing.T) {
	for _, step := range []string{"account", "unit", "owner", "prepare", "process"} {
		f := newFixture(t, step)
		must(t, os.MkdirAll(f.member, 0o700))
		f.wantFailure(t)
		f.wantChanges(t)
		wantPresent(t, f.member, true)
	}
}

func TestARefusedFolderIsNotTakenOver(t *testing.T) {
	f := newFixture(t, "")
	must(t, os.MkdirAll(filepath.Join(f.plan.DataDir, "photos"), 0o700))
	meanwhile := filepath.Join(f.plan.DataDir, "letters")
	f.plan.Prepare = func() error {
		f.wantChanges(t, "account", "unit")
		return errors.Join(errStaged, os.Mkdir(meanwhile, 0o700))
	}
	f.wantFailure(t)
	wantPresent(t, meanwhile, true)
}

func TestDataIsNotRemovedUnderAServiceThatWillNotStop(t *testing.T) {
	f := newFixture(t, "process and stop")
	f.wantFailure(t)
	wantPresent(t, f.member, true)
}

func TestAFailedRerunLeavesTheServiceInstalled(t *testing.T) {
	f := newFixture(t, "")
	must(t, f.Install(f.plan))
	for _, f.host.failAt = range []string{"check", "prepare", "process"} {
		f.wantFailure(t)
		f.wantChanges(t, "account", "owner", "unit", "process")
		wantPresent(t, f.member, true)
	}
	f.plan.DataDir += "2"
	if err := f.Install(f.plan); wire.CodeOf(err) != wire.Code_ALREADY_EXISTS {
		t.Errorf("Install on another folder = %v", err)
	}
}

func TestUninstallKeepsTheDataAndItsAccount(t *testing.T) {
	f := newFixture(t, "")
	must(t, f.Install(f.plan))
	for _, want := range []Status{{State: Running, Service: f.plan.Service}, {State: NotInstalled}} {
		if was, err := f.Uninstall(); err != nil || was != want {
			t.Errorf("Uninstall = %v, %v, want %v", was, err, want)
		}
		f.wantChanges(t, "account", "owner")
		wantPresent(t, f.member, true)
	}
	if err := f.Start(); wire.CodeOf(err) != wire.Code_NOT_FOUND {
		t.Errorf("Start without a service = %v", err)
	}
}
