package main

import (
	"context"
	"io"
	"time"

	"github.com/spf13/cobra"

	"chubby/client"
)

func init() { register(newCredentialsCommand) }

type credentialResult struct {
	ID        string     `json:"id"`
	Name      string     `json:"name"`
	Admin     bool       `json:"admin"`
	Issued    time.Time  `json:"issued"`
	Addresses []string   `json:"addresses"`
	Expires   *time.Time `json:"expires"`
	Issuers   []string   `json:"issuers"`
}

func credentialResultOf(c client.Credential) credentialResult {
	return credentialResult{c.ID, c.Name, c.Admin, c.Issued.UTC(), append([]string{}, c.Addresses...), timeOrNull(c.Expires), append([]string{}, c.Issuers...)}
}

func timeOrNull(t time.Time) *time.Time {
	if t.IsZero() {
		return nil
	}
	return new(t.UTC())
}

func newCredentialsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "credentials",
		GroupID: groupCell,
		Short:   "Admit programs on hosts that are not members",
		Example: `  chubby credentials issue web -o web.pem
  chubby --credentials web.pem ls /`,
	}
	cmd.AddCommand(
		newIssueCommand(),
		jsonFlag(&cobra.Command{
			Use:     "list",
			Short:   "List the credentials that work",
			Example: "  chubby credentials list",
			Args:    arguments(0, 0),
			RunE:    onList((*client.Session).Credentials, credentialResultOf, fillCredentials),
		}),
		newRevokeCommand(),
	)
	return cmd
}

func newRevokeCommand() *cobra.Command {
	var which client.Revocation
	cmd := &cobra.Command{
		Use:   "revoke [NAME] [--id ID] [--issued-by NAME]",
		Short: "Revoke credentials, and end their sessions",
		Long: `Revoke shuts out all credentials of a name, the one with an ID, or all that a principal has issued: itself, or
through credentials that it issued. NAME, --id and --issued-by may each be given once, and all that they choose is
revoked in one step. For a second ID, run it again.`,
		Example: `  chubby credentials revoke web
  chubby credentials revoke alice --issued-by alice`,
		Args: arguments(0, 1),
		RunE: func(_ *cobra.Command, args []string) error {
			if len(args) > 0 {
				which.Name = args[0]
			} else if which == (client.Revocation{}) {
				return usagef("say which credentials to revoke: NAME, --id ID or --issued-by NAME")
			}
			return withSession(func(ctx context.Context, s *client.Session) error { return s.Revoke(ctx, which) })
		},
	}
	cmd.Flags().Func("id", "revoke the one with this `ID`; needs cell version 2", setNotEmpty(&which.ID))
	cmd.Flags().Func("issued-by", "revoke all that go back to the principal `NAME`, and its invitations; needs cell version 2", setNotEmpty(&which.IssuedBy))
	return cmd
}

func newIssueCommand() *cobra.Command {
	var file string
	var admin bool
	var ttl time.Duration
	var addresses []string
	cmd := &cobra.Command{
		Use:   "issue NAME -o FILE",
		Short: "Write a credentials file that only you can read",
		Example: `  chubby credentials issue web -o web.pem
  chubby credentials issue alice --admin -o alice.pem
  chubby credentials issue batch --address chubby.example.com -o batch.pem`,
		Args: arguments(1, 1),
		RunE: onName(func(s *client.Session, ctx context.Context, name string) error {
			return writeOutput(file, func(w io.Writer) error {
				text, err := s.IssueCredentialsFor(ctx, name, admin, ttl, addresses...)
				if err == nil {
					_, err = w.Write(text)
				}
				return err
			})
		}),
	}
	cmd.Flags().FuncP("output", "o", "the `FILE` to write, or - for standard output", setNotEmpty(&file))
	durationFlag(cmd, &ttl, "ttl", 0, "have the cell revoke them after this long; needs cell version 2")
	cmd.PreRunE = func(cmd *cobra.Command, _ []string) error {
		if ttl == 0 && cmd.Flags().Changed("ttl") {
			return usagef("--ttl must be above 0, or left out")
		}
		return nil
	}
	cmd.Flags().BoolVar(&admin, "admin", false, "make an administrator of the cell")
	cmd.Flags().Func("address", "a `HOST[:PORT]` for the file to name in place of the replicas' addresses, such as a DNS name that outlives them; may be repeated; needs cell version 2", func(text string) error {
		addresses = append(addresses, "")
		return setNotEmpty(&addresses[len(addresses)-1])(text)
	})
	cobra.CheckErr(cmd.MarkFlagRequired("output"))
	return cmd
}

func fillCredentials(t *table, credentials []client.Credential) {
	t.heading("NAME", "ROLE", "ISSUED", "ID", "ISSUER", "EXPIRES")
	for _, c := range credentials {
		role := "client"
		if c.Admin {
			role = "admin"
		}
		issuer, expires := "unknown", "never"
		if len(c.Issuers) > 0 {
			issuer = c.Issuers[0]
		}
		if !c.Expires.IsZero() {
			expires = c.Expires.UTC().Format(time.RFC3339)
		}
		t.row(c.Name, role, c.Issued.UTC().Format(time.RFC3339), c.ID, issuer, expires)
	}
}
