package main

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"chubby/client"
	"chubby/internal/shape"
)

func init() { register(newInviteCommand) }

type invitationResult struct {
	ID      string    `json:"id"`
	Role    string    `json:"role"`
	Expires time.Time `json:"expires"`
	Uses    *int      `json:"uses"` // that are left; null for any number
}

func invitationResultOf(i client.Invitation) invitationResult {
	role := "replica"
	if i.Agent {
		role = "agent"
	}
	result := invitationResult{ID: i.ID, Role: role, Expires: i.Expires.UTC()}
	if i.Uses > 0 {
		result.Uses = &i.Uses
	}
	return result
}

func newInviteCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "invite",
		GroupID: groupCell,
		Short:   "Print a token with which a host can join the cell",
		Example: `  chubby invite replica | ssh db2 sudo chubby service install --join -
  chubby invite agent --ttl 24h`,
	}
	cmd.AddCommand(
		newInviteRoleCommand("replica", "Invite one host that will store the tree"),
		newInviteRoleCommand("agent", "Invite any number of hosts that will only serve their own programs"),
		jsonFlag(&cobra.Command{
			Use:     "list",
			Short:   "List the invitations that can still be used",
			Example: "  chubby invite list",
			Args:    arguments(0, 0),
			RunE:    onList((*client.Session).Invitations, invitationResultOf, fillInvitations),
		}),
		&cobra.Command{
			Use:     "revoke ID",
			Short:   "Withdraw an invitation",
			Example: `  chubby invite revoke "$(chubby invite list --json | jq -r '.[0].id')"`,
			Args:    arguments(1, 1),
			RunE:    onName((*client.Session).RevokeInvitation),
		},
	)
	return cmd
}

func newInviteRoleCommand(role, short string) *cobra.Command {
	var ttl time.Duration
	var uses int
	cmd := &cobra.Command{
		Use:     role,
		Short:   short,
		Long:    short + ". Only the token is printed; keep it secret.",
		Example: "  chubby invite " + role + " --ttl 10m",
		Args:    arguments(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			if cmd.Flags().Changed("uses") && uses < 1 {
				return usagef("--uses must be at least 1")
			}
			if ttl == 0 {
				return usagef("--ttl must be above 0: every invitation expires")
			}
			return withSession(func(ctx context.Context, s *client.Session) error {
				token, err := s.InviteSome(ctx, role == "agent", ttl, uses)
				if err == nil {
					_, err = fmt.Println(token)
				}
				return err
			})
		},
	}
	durationFlag(cmd, &ttl, "ttl", time.Hour, "how long the token works")
	cmd.Flags().IntVar(&uses, "uses", 0, "admit this `NUMBER` of hosts; needs cell version 2")
	return cmd
}

func fillInvitations(t *table, invitations []client.Invitation) {
	t.heading("ID", "ROLE", "EXPIRES", "USES LEFT")
	for _, i := range shape.List(invitations, invitationResultOf) {
		uses := "any"
		if i.Uses != nil {
			uses = fmt.Sprint(*i.Uses)
		}
		t.row(i.ID, i.Role, i.Expires.Format(time.RFC3339), uses)
	}
}
