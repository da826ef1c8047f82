package main

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"chubby/client"
)

func init() { register(newWhoamiCommand) }

type whoamiResult struct {
	Principal string `json:"principal"`
	Admin     bool   `json:"admin"`
}

func newWhoamiCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "whoami",
		GroupID: groupFiles,
		Short:   "Show the name that access lists know you by",
		Example: `  chubby whoami
  chubby acl /app --write "$(chubby --credentials deploy.pem whoami)"`,
		Args: arguments(0, 0),
	}
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		return withSession(func(_ context.Context, s *client.Session) error {
			if wantsJSON(cmd) {
				return show(cmd, whoamiResult{s.Principal(), s.IsAdmin()}, nil)
			}
			// A table would double the backslash in the name of a Windows account.
			if _, err := fmt.Println(printable(s.Principal())); err != nil {
				return err
			}
			if s.IsAdmin() {
				notef("you are an administrator of the cell, so no rule holds you back")
			}
			return nil
		})
	}
	return jsonFlag(cmd)
}
