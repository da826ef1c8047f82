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
	ID        string    `json:"id"`
	Name      string    `json:"name"`
	Admin     bool      `json:"admin"`
	Issued    time.Time `json:"issued"`
	Addresses []string  `json:"addresses"`
}

func credentialResultOf(c client.Credential) credentialResult {
	return credentialResult{c.ID, c.Name, c.Admin, c.Issued.UTC(), append([]string{}, c.Addresses...)}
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
		&cobra.Command{
			Use:     "revoke NAME",
			Short:   "Revoke all credentials of that name, and end their sessions",
			Example: "  chubby credentials revoke web",
			Args:    arguments(1, 1),
			RunE:    onName((*client.Session).RevokeCredentials),
		},
	)
	return cmd
}

func newIssueCommand() *cobra.Command {
	var file string
	var admin bool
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
				text, err := s.IssueCredentials(ctx, name, admin, addresses...)
				if err == nil {
					_, err = w.Write(text)
				}
				return err
			})
		}),
	}
	cmd.Flags().FuncP("output", "o", "the `FILE` to write, or - for standard output", setNotEmpty(&file))
	cmd.Flags().BoolVar(&admin, "admin", false, "make an administrator of the cell")
	cmd.Flags().Func("address", "a `HOST[:PORT]` for the file to name in place of the replicas' addresses, such as a DNS name that outlives them; may be repeated; needs cell version 2", func(text string) error {
		addresses = append(addresses, "")
		return setNotEmpty(&addresses[len(addresses)-1])(text)
	})
	cobra.CheckErr(cmd.MarkFlagRequired("output"))
	return cmd
}

func fillCredentials(t *table, credentials []client.Credential) {
	t.heading("NAME", "ROLE", "ISSUED", "ID")
	for _, c := range credentials {
		role := "client"
		if c.Admin {
			role = "admin"
		}
		t.row(c.Name, role, c.Issued.UTC().Format(time.RFC3339), c.ID)
	}
}
