package main

import (
	"github.com/spf13/cobra"

	"chubby/daemon/datadir"
	"chubby/installer"
	"chubby/internal/shell"
)

func init() { register(newServiceCommand) }

func newServiceCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "service",
		Short: "Run this host's member as a system service",
		Long: `The service runs one member under systemd or Windows: from boot, under an account of its own, and again
after any failure. Users in the group chubby then reach the cell with no settings.`,
		Example: `  sudo chubby service install --init --listen 10.0.0.1
  chubby service status`,
		GroupID: groupRun,
	}
	cmd.AddCommand(
		newServiceInstallCommand(),
		serviceAction("uninstall", "Stop and remove the service, and keep its data", uninstallService),
		serviceAction("start", "Start the service, and wait until it serves", ifSettingsLoad((*installer.Manager).Start)),
		serviceAction("stop", "Stop the service, and wait until its port and files are free", (*installer.Manager).Stop),
		serviceAction("restart", "Restart the service, as a change of some settings needs", ifSettingsLoad((*installer.Manager).Restart)),
		newServiceStatusCommand(),
	)
	cmd.AddCommand(serviceEntryPoints()...)
	return cmd
}

func serviceAction(name, short string, action func(*installer.Manager) error) *cobra.Command {
	return &cobra.Command{
		Use: name, Short: short, Example: "  sudo chubby service " + name, Args: arguments(0, 0),
		RunE: func(*cobra.Command, []string) error {
			manager, err := installer.New()
			if err != nil {
				return err
			}
			return action(manager)
		},
	}
}

// ifSettingsLoad runs an action only if the settings file is valid. After a typing mistake there, a restart
// would stop a running member and then fail to start it.
func ifSettingsLoad(action func(*installer.Manager) error) func(*installer.Manager) error {
	return func(manager *installer.Manager) error {
		status, err := manager.Status()
		if err == nil && datadir.Prepared(status.DataDir) && status.State != installer.NotInstalled {
			_, err = datadir.LoadSettings(status.DataDir)
		}
		if err != nil {
			return err
		}
		return action(manager)
	}
}

func uninstallService(manager *installer.Manager) error {
	was, err := manager.Uninstall()
	switch {
	case err != nil:
	case was.State == installer.NotInstalled:
		notef("the service is not installed")
	default:
		notef("the service is removed, and its data is kept; `chubby service install --data %s` brings it back", shell.Word(was.DataDir))
		notef("the member is still part of its cell; to retire it, run `chubby members remove NAME` on another")
	}
	return err
}

func newServiceStatusCommand() *cobra.Command {
	var cmd *cobra.Command
	cmd = serviceAction("status", "Tell whether the service is running", func(manager *installer.Manager) error {
		status, err := manager.Status()
		if err != nil {
			return err
		}
		if err := show(cmd, status, func(t *table) { fillService(t, status) }); err != nil || status.State == installer.Running {
			return err
		}
		if status.State == installer.Failing {
			notef("the reason is in %s", installer.LogHint)
		}
		return exitStatus(exitNo)
	})
	cmd.Long = "Status exits with 0 only if the service is running, which takes no quorum. For the cell's health, see 'chubby status'."
	cmd.Example = "  chubby service status --json"
	return jsonFlag(cmd)
}

func fillService(t *table, status installer.Status) {
	t.row("state", status.State)
	if status.PID != 0 {
		t.row("pid", status.PID)
	}
	if status.State != installer.NotInstalled {
		t.row("program", status.Executable)
		t.row("data", status.DataDir)
	}
}
