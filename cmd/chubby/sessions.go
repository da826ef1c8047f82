package main

import (
	"context"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"chubby/client"
	"chubby/internal/shape"
)

func init() { register(newSessionsCommand) }

func newSessionsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "sessions",
		GroupID: groupCell,
		Short:   "List sessions, or end one",
		Long:    "List the sessions of your principal or, for an administrator, all. This command's own is left out.",
		Example: `  chubby sessions
  chubby sessions expire 1042`,
		Args: cobra.NoArgs,
		RunE: onList(shape.OtherSessions, shape.SessionOf, fillSessions),
	}
	cmd.AddCommand(&cobra.Command{
		Use:     "expire ID",
		Short:   "End a session",
		Long:    "End a session. Its locks and ephemeral files go once its client has heard, or its lease has run out.",
		Example: "  chubby sessions expire 1042",
		Args:    arguments(1, 1),
		RunE: func(_ *cobra.Command, args []string) error {
			id, err := strconv.ParseUint(strings.TrimSpace(args[0]), 10, 64)
			if err != nil {
				return usagef("%q is not a session's ID; see 'chubby sessions'", args[0])
			}
			return withSession(func(ctx context.Context, s *client.Session) error { return s.ExpireSession(ctx, id) })
		},
	})
	return jsonFlag(cmd)
}

func fillSessions(t *table, sessions []client.SessionInfo) {
	t.heading("ID", "PRINCIPAL", "HOST", "PID", "AGE", "LEASE", "HOLDS", "WAITS", "FILES", "STATE")
	for _, s := range sessions {
		state := "live"
		if s.Expiring {
			state = "expiring"
		} else if s.Witnessed {
			state = "witnessed"
		}
		t.row(s.ID, s.Principal, s.Host, s.PID, age(s.Since), s.Lease, s.Holds, s.Waits, s.Files, state)
	}
}
