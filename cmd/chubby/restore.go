package main

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"chubby/daemon/datadir"
	"chubby/daemon/provision"
	"chubby/internal/shell"
	"chubby/internal/wire"
)

const newIncarnation = `The result is a new cell with one replica. Old members, credentials and sessions have no part in it:
invite the other hosts again, into empty folders, and issue new credentials. Fencing tokens keep
rising, provided that this host's clock is right. For a minute, while old leases run out, it grants no lock.

Every old member must be stopped first, for good. Two cells would each grant the same lock, so
this is refused if an old replica answers. For a drill beside a cell that goes on, give --copy.`

func init() { register(newRestoreCommand) }

func newRestoreCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "restore FILE --data DIR",
		Short: "Found a cell from a backup",
		Long: `Restore prepares a folder from a backup, or with - from standard input. A member that the folder holds
is set aside, once the new one is complete. The new member takes that one's name. In an empty folder it takes
that of the backup's replica at the same address, or of its only replica.

` + newIncarnation,
		Example: "  chubby restore monday.backup --data /var/lib/chubby --listen 10.0.0.1",
		GroupID: groupRun,
		Args:    arguments(1, 1),
	}
	flags := addRestoreFlags(cmd, addMemberFlags(cmd).withName())
	cmd.Flags().Lookup("name").Usage = "the member's `NAME` (default $CHUBBY_NAME, else that of the replica that it replaces, else the host's)"
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		options, err := flags.options()
		if err != nil {
			return err
		}
		backup := os.Stdin
		if args[0] != "-" {
			if backup, err = os.Open(args[0]); err != nil {
				return err
			}
			defer backup.Close()
		}
		if datadir.Prepared(flags.dir) {
			notef("this replaces the member in %s", flags.dir)
		}
		if err := flags.confirm(); err != nil {
			return err
		}
		progress := newProgress("restoring", sizeOf(backup))
		info, err := provision.Restore(flags.dir, io.TeeReader(backup, progress), options)
		progress.finish()
		if err == nil {
			flags.announceIncarnation(info)
		}
		return err
	}
	return cmd
}

func sizeOf(file *os.File) uint64 {
	info, err := file.Stat()
	if err != nil {
		return 0
	}
	return uint64(info.Size())
}

// restoreFlags are those of restore and recover.
type restoreFlags struct {
	*memberFlags
	yes, copy bool
}

func addRestoreFlags(cmd *cobra.Command, member *memberFlags) *restoreFlags {
	f := &restoreFlags{memberFlags: member}
	cmd.Flags().BoolVarP(&f.yes, "yes", "y", false, "confirm that every old member is stopped, without being asked")
	cmd.Flags().BoolVar(&f.copy, "copy", false, "make a separate cell while the old one goes on; no client of that may use it")
	return f
}

func (f *restoreFlags) options() (provision.RestoreOptions, error) {
	settings, err := f.settings()
	return provision.RestoreOptions{Settings: settings, Name: f.name, Copy: f.copy}, err
}

func (f *restoreFlags) announceIncarnation(info provision.Result) {
	f.announce("founded the new", info)
	if f.copy {
		notef("this is a second cell, which grants the same locks: point no client of the old one at it, and delete it when you are done")
	} else {
		notef("then invite the other members again, and issue new credentials")
	}
	if len(info.OldNames) > 0 && f.name == "" {
		notef("the old replicas were named %s, and access lists that name user@member do not match this one's users; "+
			"to keep a name, run this command again with, say, --name %s", strings.Join(info.OldNames, ", "), shell.Word(info.OldNames[0]))
	}
	if info.SetAside != "" {
		notef("the old member, with its data and keys, is now in %s; delete that once the new cell is in order", info.SetAside)
	}
}

// confirm asks the operator whether the old members are stopped, unless a flag has answered that.
func (f *restoreFlags) confirm() error {
	if f.yes || f.copy {
		return nil
	}
	if !isTerminal(os.Stdin) {
		return usagef("two cells would each grant the same lock; stop every old member for good, then confirm that with --yes")
	}
	answer, _ := prompt("Two cells would each grant the same lock. Is every old member stopped for good? [y/N] ")
	if !strings.EqualFold(answer, "y") && !strings.EqualFold(answer, "yes") {
		return wire.Errorf(wire.Code_CANCELLED, "nothing was changed")
	}
	return nil
}

// prompt reads one line from the terminal.
func prompt(question string) (string, error) {
	fmt.Fprint(os.Stderr, question)
	line, err := bufio.NewReader(os.Stdin).ReadString('\n')
	return strings.TrimSpace(line), err
}
