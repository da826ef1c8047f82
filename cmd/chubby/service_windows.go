package main

import (
	"context"
	"io"

	"github.com/spf13/cobra"

	"chubby/daemon"
	"chubby/daemon/config"
	"chubby/installer"
	"chubby/internal/local"
)

// serviceEntryPoints returns the command that Windows runs. It reads the settings only once it
// is a service, so that a mistake in them reaches the event log.
func serviceEntryPoints() []*cobra.Command {
	cmd := &cobra.Command{
		Use: "run --data DIR", Short: "Be the Windows service", Example: `  chubby service run --data C:\ProgramData\chubby`,
		Hidden: true, Args: arguments(0, 0),
	}
	member := addMemberFlags(cmd, "socket", "socket_group")
	cmd.RunE = func(*cobra.Command, []string) error {
		return installer.Run(func(ctx context.Context, log io.Writer, ready func()) error {
			settings, err := member.settings()
			if err != nil {
				return err
			}
			settings.Socket, settings.SocketGroup, settings.LogTo = config.Text(local.ServiceAddress()), local.ServiceGroup, log
			return daemon.Run(ctx, member.dir, settings, ready)
		})
	}
	return []*cobra.Command{cmd}
}
