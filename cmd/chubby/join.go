package main

import (
	"context"
	"io"
	"os"

	"github.com/spf13/cobra"

	"chubby/daemon/provision"
)

const maxTokenBytes = 64 << 10

func init() { register(newJoinCommand) }

func newJoinCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "join TOKEN --data DIR",
		Short: "Enrol in a cell by invitation",
		Long: `Join enrols a replica or an agent, as the invitation says, and prepares a new or empty folder for it.
It starts nothing. With - for TOKEN it reads standard input, which other users cannot see.
A join that was interrupted is completed by running it again.`,
		Example: "  chubby invite replica | ssh host2 chubby join - --data /var/lib/chubby --listen 10.0.0.2",
		GroupID: groupRun,
		Args:    arguments(1, 1),
	}
	member := addMemberFlags(cmd).withName()
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		settings, err := member.settings()
		if err != nil {
			return err
		}
		token, err := tokenFrom(args[0])
		if err != nil {
			return err
		}
		ctx, stop := untilSignal(cmd.Context())
		defer stop()
		ctx, cancel := context.WithTimeout(ctx, callTimeout())
		defer cancel()
		info, err := provision.Join(ctx, member.dir, token, member.name, settings)
		if err == nil {
			member.announce("joined", info)
		}
		return err
	}
	return cmd
}

// tokenFrom returns the argument, or standard input for "-".
func tokenFrom(argument string) (string, error) {
	if argument != "-" {
		return argument, nil
	}
	if isTerminal(os.Stdin) {
		return prompt("Invitation: ")
	}
	token, err := io.ReadAll(io.LimitReader(os.Stdin, maxTokenBytes))
	return string(token), err
}
