package main

import (
	"github.com/spf13/cobra"

	"chubby/daemon/provision"
)

func init() { register(newRecoverCommand) }

func newRecoverCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "recover --data DIR",
		Short: "Found a cell from a surviving replica, when the quorum is lost for good",
		Long: `Recover turns a stopped replica into a cell of its own, with all the files that it knows of.
Writes that had not reached it are lost, so choose the survivor with 'chubby inspect'.

` + newIncarnation,
		Example: "  chubby recover --data /var/lib/chubby",
		GroupID: groupRun,
		Args:    arguments(0, 0),
	}
	flags := addRestoreFlags(cmd, addMemberFlags(cmd))
	cmd.RunE = func(*cobra.Command, []string) error {
		options, err := flags.options()
		if err != nil {
			return err
		}
		if err := flags.confirm(); err != nil {
			return err
		}
		progress := newProgress("recovering", 0)
		info, err := provision.Recover(flags.dir, options, progress)
		progress.finish()
		if err == nil {
			flags.announceIncarnation(info)
		}
		return err
	}
	return cmd
}
