package main

import (
	"strconv"

	"github.com/spf13/cobra"

	"chubby/client"
	"chubby/internal/shape"
)

func init() { register(newMembersCommand) }

func newMembersCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "members",
		GroupID: groupCell,
		Short:   "List the cell's members, remove one, or change the master",
		Example: `  chubby members
  chubby members remove db3
  chubby members transfer`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			status, err := client.Status(cmd.Context(), clientOptions())
			if err != nil {
				return err
			}
			return show(cmd, shape.List(status.Members, shape.MemberOf), func(t *table) { fillMembers(t, status) })
		},
	}
	cmd.AddCommand(&cobra.Command{
		Use:   "remove NAME",
		Short: "Take a member out of the cell for good",
		Long: "Take a member out of the cell for good, and revoke its certificate. This is refused if the quorum would be lost.\n" +
			"It says which credentials files then name no member, and need to be issued again.\n" +
			"During an upgrade, removing the last replica that runs the old build raises the cell's version for good.",
		Example: "  chubby members remove db3",
		Args:    arguments(1, 1),
		RunE:    onName(removeMember),
	})
	cmd.AddCommand(newTransferCommand())
	return jsonFlag(cmd)
}

func fillMembers(t *table, status *client.CellStatus) {
	t.heading("NAME", "ADDRESS", "ROLE", "STATE", "LAG", "VERSION")
	for _, m := range status.Members {
		state, lag, version := "down", "", ""
		switch {
		case m.Name == status.Master:
			state = "master"
		case m.Alive && m.CatchingUp:
			state = "catching-up"
		case m.Alive:
			state = "alive"
		}
		if m.Version != 0 {
			version = strconv.FormatUint(uint64(m.Version), 10)
		}
		if m.LagEntries != nil {
			lag = strconv.FormatUint(*m.LagEntries, 10)
		}
		t.row(m.Name, m.Address, m.Role, state, lag, version)
	}
}
