package main

import (
	"cmp"
	"context"
	"errors"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"chubby/daemon/config"
	"chubby/daemon/datadir"
	"chubby/daemon/provision"
	"chubby/installer"
	"chubby/internal/local"
	"chubby/internal/pki"
	"chubby/internal/wire"
)

// serviceInstall is one run of `service install`.
type serviceInstall struct {
	*memberFlags
	founds  bool
	token   string
	wanted  config.Settings
	secret  *pki.Secret // if this run was given one
	rekeyed bool        // the secret, or the settings that go with it, have changed
}

func newServiceInstallCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "install [--init | --join TOKEN | --secret-file FILE --seeds A,B,C --expect N]",
		Short: "Prepare a member, and install and start the service",
		Long: `Install founds a cell or joins one, then sets the service up and starts it. A member that the data folder
already holds is used as it is, so running this again changes nothing, and it needs neither flag after
an uninstall or a restore. A failure takes everything back, but for a member that its cell has admitted.

With a secret the command is the same on every host. It keeps a copy of the secret in the data folder, and
returns once the service runs, which may then still be waiting for other hosts.`,
		Example: `  sudo chubby service install --init --listen 10.0.0.1
  sudo chubby invite replica | ssh root@10.0.0.2 chubby service install --join - --listen 10.0.0.2
  sudo chubby service install --secret-file chubby.secret --seeds ash,birch,cedar --expect 3`,
		Args: arguments(0, 0),
	}
	in := &serviceInstall{}
	cmd.Flags().BoolVar(&in.founds, "init", false, "found a new cell")
	cmd.Flags().StringVar(&in.token, "join", "", "join a cell with an invitation's `TOKEN`; - reads it from standard input")
	in.memberFlags = addMemberFlags(cmd, "socket", "socket_group").withName()
	cmd.MarkFlagsMutuallyExclusive("init", "join", "secret-file")
	cmd.Flags().Lookup("data").Usage = "the data folder, `DIR` (default the installed service's, else the system's place for it)"
	cmd.RunE = func(cmd *cobra.Command, _ []string) error { return in.run(cmd.Context()) }
	return cmd
}

func (in *serviceInstall) joins() bool { return in.cmd.Flags().Changed("join") }

func (in *serviceInstall) run(ctx context.Context) error {
	manager, err := installer.New()
	if err != nil {
		return err
	}
	before, err := manager.Status()
	if err != nil {
		return err
	}
	program, err := os.Executable()
	if err != nil {
		return err
	}
	if err := cmp.Or(manager.Permitted(), in.chooseDataDir(before)); err != nil {
		return err
	}
	if in.token, err = tokenFrom(in.token); err != nil {
		return err
	}
	if err := in.check(); err != nil {
		return err
	}
	ctx, stop := untilSignal(ctx)
	defer stop()
	surviveBrokenPipes()
	err = manager.Install(installer.Plan{
		Service: installer.Service{Executable: program, DataDir: in.dir},
		Prepare: func() error { return in.prepare(ctx) }, Joins: in.joins() || in.secret != nil,
	})
	if err == nil && in.rekeyed && before.State == installer.Running {
		err = manager.Restart()
	}
	if err == nil {
		in.reportInstalled(before)
	}
	return err
}

// chooseDataDir takes the first of: --data, CHUBBY_DATA, the installed service's folder, the default.
func (in *serviceInstall) chooseDataDir(installed installer.Status) (err error) {
	if in.dir == "" && in.cmd.Flags().Changed("data") {
		return usagef("--data is empty; give a folder, or leave it out")
	}
	in.dir, err = filepath.Abs(cmp.Or(in.dir, strings.TrimSpace(os.Getenv("CHUBBY_DATA")), installed.DataDir, installer.DefaultDataDir()))
	return err
}

// check finds what mistakes it can before anything is changed. If the folder holds a member already, as when
// the command is run again, that must be the member that the flags ask for.
func (in *serviceInstall) check() (err error) {
	if in.wanted, err = in.settings(); err != nil {
		return err
	}
	invitation, err := pki.ParseInvitation(in.token)
	if in.joins() && err != nil {
		return usagef("%v", err)
	}
	if in.cmd.Flags().Changed("secret-file") || os.Getenv("CHUBBY_SECRET_FILE") != "" {
		if in.secret, err = provision.CheckSecret(in.wanted); err != nil {
			return err
		}
	}
	if !datadir.Prepared(in.dir) {
		if !in.founds && !in.joins() && in.wanted.SecretFile == "" {
			return usagef("%s holds no member; give --init to found a new cell, --join TOKEN to enter one, or --secret-file FILE", in.dir)
		}
		return nil
	}
	info, err := datadir.Inspect(in.dir)
	if err != nil {
		return err
	}
	if in.name != "" && in.name != info.Name || in.joins() && (invitation.Fingerprint != info.Fingerprint || invitation.Role != info.Role) {
		return wire.Errorf(wire.Code_ALREADY_EXISTS, "%s holds the %s %q of cell %s, which is not the member that this command asks for; "+
			"to start afresh, run `chubby service uninstall` and move that folder away", in.dir, info.Role, info.Name, info.Cell)
	}
	return cmp.Or(in.checkHeld(in.wanted), in.checkSaved())
}

// checkSaved refuses flags that differ from an existing member's saved settings, since they would have no effect.
// Those that go with a secret are saved, so that a cell can gain one, and a list of seeds can grow.
func (in *serviceInstall) checkSaved() error {
	saved, err := datadir.LoadSettings(in.dir)
	given := in.given.Options()
	for i, option := range saved.Options() {
		if in.secret != nil && slices.Contains([]string{"secret_file", "seeds", "expect", "agent"}, option.Key) {
			continue
		}
		has, asked := option.Value.String(), given[i].Value.String()
		if in.cmd.Flags().Changed(option.Flag()) && has != asked && (option.Key != "listen" || !savedAs(asked, has)) {
			err = errors.Join(err, wire.Errorf(wire.Code_CONFLICT, "this member has %s = %q, not %q; to change that, edit %s and restart the service",
				option.Key, has, asked, filepath.Join(in.dir, datadir.SettingsFile)))
		}
	}
	return err
}

// savedAs reports whether --listen with the value asked can have led to the saved address has. That always
// names a port, while the flag may have left the port out or given 0.
func savedAs(asked, has string) bool {
	host, port, _ := net.SplitHostPort(has)
	return asked == net.JoinHostPort(host, "0") || strings.Trim(asked, "[]") == host && port == wire.DefaultPort
}

func (in *serviceInstall) prepare(ctx context.Context) (err error) {
	switch {
	case ctx.Err() != nil:
		err = wire.Errorf(wire.Code_CANCELLED, "interrupted")
	case in.secret != nil:
		if in.wanted.Agent {
			in.secret = in.secret.ForAgents()
		}
		in.rekeyed, err = datadir.KeepSecret(in.dir, in.secret, in.wanted)
	case datadir.Prepared(in.dir), !in.founds && !in.joins():
	case in.founds:
		_, err = provision.Init(in.dir, in.name, in.wanted)
	default:
		ctx, cancel := context.WithTimeout(ctx, callTimeout())
		defer cancel()
		_, err = provision.Join(ctx, in.dir, in.token, in.name, in.wanted)
	}
	return err
}

func (in *serviceInstall) reportInstalled(before installer.Status) {
	info, err := datadir.Inspect(in.dir)
	if err != nil { // the service would have failed on a member that cannot be read
		notef("the service runs, and will found or join the cell by itself; `chubby status` says what it waits for")
		return
	}
	if before.State == installer.Running && !in.rekeyed {
		notef("the service already runs the %s %q of cell %s; nothing was changed", info.Role, info.Name, info.Cell)
		return
	}
	notef("the service runs the %s %q of cell %s, with its data and settings in %s", info.Role, info.Name, info.Cell, in.dir)
	notef("users in the group %q can use it with no settings", local.ServiceGroup)
	if in.founds && in.wanted.Listen == config.Default().Listen {
		notef("it listens on loopback only; before other hosts join, set listen in %s and restart the service", datadir.SettingsFile)
	}
}
