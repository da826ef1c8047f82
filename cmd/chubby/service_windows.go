package main

import (
	"context"
	"io"

	"github.com/spf13/cobra"

	"chubby/daemon"
	"chubby/daemon/config"
	"chubby/installer"
	"chubby/internal/local"
	"chubby/internal/wait"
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
		read := func() (config.Settings, error) {
			settings, err := member.settings()
			settings.Socket, settings.SocketGroup = config.Text(local.ServiceAddress()), local.ServiceGroup
			return settings, err
		}
		requests := make(chan struct{}, 1)
		return installer.Run(func() { wait.Wake(requests) }, func(ctx context.Context, log io.Writer, ready func()) error {
			settings, err := read()
			if err != nil {
				return err
			}
			settings.LogTo, settings.Reloads = log, reloadAt(ctx, requests, member.dir, read)
			return daemon.Run(ctx, member.dir, settings, ready)
		})
	}
	return []*cobra.Command{cmd}
}
