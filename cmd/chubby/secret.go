package main

import (
	"bytes"
	"io"
	"os"

	"github.com/spf13/cobra"

	"chubby/internal/pki"
	"chubby/internal/wire"
)

func init() { register(newSecretCommand) }

func newSecretCommand() *cobra.Command {
	var replicas string
	output := "-"
	cmd := &cobra.Command{
		Use:   "secret [--for-agents FILE]",
		Short: "Print a secret by which hosts found and join a cell",
		Long: `Secret prints a new secret, for the --secret-file of serve and service install. Whoever has it can add a
replica, and so controls the cell. The agents' secret is derived from it, and admits only agents.`,
		Example: `  chubby secret -o chubby.secret
  chubby secret --for-agents chubby.secret -o agents.secret`,
		GroupID: groupRun,
		Args:    arguments(0, 0),
		RunE: func(*cobra.Command, []string) error {
			secret := pki.NewSecret()
			if replicas != "" {
				whole, err := pki.LoadSecret(replicas)
				if err != nil {
					return usagef("%v", err)
				}
				secret = whole.ForAgents()
			}
			return writeSecret(output, secret)
		},
	}
	cmd.Flags().Func("for-agents", "print the agents' secret that goes with the one in `FILE`", setNotEmpty(&replicas))
	cmd.Flags().FuncP("output", "o", "write it to a new `FILE` that only you can read", setNotEmpty(&output))
	return cmd
}

// writeSecret loses nothing: it takes only a file that is missing, is empty, or has this very secret.
func writeSecret(path string, secret *pki.Secret) error {
	if info, err := os.Stat(path); path != "-" && err == nil && info.Mode().IsRegular() && info.Size() > 0 {
		if old, err := pki.LoadSecret(path); err == nil && bytes.Equal(old.Marshal(), secret.Marshal()) {
			return nil
		}
		return wire.Errorf(wire.Code_ALREADY_EXISTS, "%s exists already; name another file, or delete it first", path)
	}
	return writeOutput(path, func(w io.Writer) error {
		_, err := w.Write(secret.Marshal())
		return err
	})
}
