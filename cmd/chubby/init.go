package main

import (
	"github.com/spf13/cobra"

	"chubby/daemon/provision"
)

func init() { register(newInitCommand) }

func newInitCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "init --data DIR",
		Short: "Found a new cell",
		Long: `Init founds a cell, and prepares a new or empty folder for its first replica. It starts nothing.
Every other member joins by invitation. The settings are saved in DIR/chubby.toml; port 0 picks a free one.
It refuses if a cell is already running at one of the seeds.`,
		Example: "  chubby init --data /var/lib/chubby --listen 10.0.0.1\n  chubby serve --data /var/lib/chubby",
		GroupID: groupRun,
		Args:    arguments(0, 0),
	}
	member := addMemberFlags(cmd).withName()
	cmd.RunE = func(*cobra.Command, []string) error {
		settings, err := member.settings()
		if err != nil {
			return err
		}
		info, err := provision.Init(member.dir, member.name, settings)
		if err == nil {
			member.announce("founded", info)
		}
		return err
	}
	return cmd
}
