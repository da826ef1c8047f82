package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"chubby/client"
	"chubby/internal/pki"
	"chubby/internal/shape"
)

// rotationPatience is how long `keys rotate` waits unless --timeout says.
const rotationPatience = 2 * time.Minute

func init() { register(newKeysCommand) }

type keysResult struct {
	Rotated     *time.Time         `json:"rotated"`
	Rotating    bool               `json:"rotating"`
	Secret      bool               `json:"secret"`
	Members     []string           `json:"members_on_old_keys"`
	Credentials []credentialResult `json:"credentials_on_old_keys"`
	Exposed     []string           `json:"removed_with_current_keys"`
}

func newKeysCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "keys",
		GroupID: groupCell,
		Short:   "Rotate the cell's keys while it serves",
		Example: `  chubby keys rotate
  chubby keys status`,
	}
	cmd.AddCommand(newRotateCommand(), jsonFlag(&cobra.Command{
		Use:     "status",
		Short:   "Say which members and credentials still depend on old keys",
		Example: "  chubby keys status --json",
		Args:    arguments(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			return withSession(func(ctx context.Context, s *client.Session) error { return showKeys(ctx, cmd, s) })
		},
	}))
	return cmd
}

func newRotateCommand() *cobra.Command {
	var secretFile string
	cmd := &cobra.Command{
		Use:   "rotate [--secret-file FILE]",
		Short: "Replace the authority, the members' keys, the gossip key and the secret",
		Long: `Rotate gives the cell new keys, with no session lost. Once it has finished, the keys of members that were
removed before it admit nobody. A removed replica's folder still has the files as they were, so change any
passwords that are stored in the cell.

A member that is down gets its keys when it is back, and credentials go on working.
If it is interrupted, or takes over two minutes or --timeout, run it again: it goes on from where it was.`,
		Example: `  chubby keys rotate
  chubby keys rotate --secret-file new.secret`,
		Args: arguments(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			return withSession(func(ctx context.Context, s *client.Session) error { return rotateKeys(ctx, cmd, s, secretFile) })
		},
	}
	cmd.Flags().Func("secret-file", "the `FILE` with the new secret, which is made if it is missing; a cell that has a secret needs it", setNotEmpty(&secretFile))
	return jsonFlag(cmd)
}

func rotateKeys(ctx context.Context, cmd *cobra.Command, s *client.Session, secretFile string) error {
	options := client.RotateOptions{Progress: func(step string) { notef("%s", step) }}
	if secretFile != "" {
		secret, err := pki.LoadSecret(secretFile)
		if errors.Is(err, fs.ErrNotExist) {
			if _, err := s.Keys(ctx); err != nil { // whoever may not rotate would be left with a file that nothing uses
				return err
			}
			secret = pki.NewSecret()
			err = writeSecret(secretFile, secret)
		}
		if err != nil {
			return usagef("%v", err)
		}
		options.Secret = secret.Marshal()
	}
	patience := rotationPatience
	if cmd.Flags().Changed("timeout") {
		patience = callTimeout()
	}
	rotating, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	if err := s.RotateKeys(rotating, options); err != nil {
		return err
	}
	if secretFile != "" {
		notef("only the secret in %s admits hosts now; give it to the replicas, and that of `chubby secret --for-agents` to the agents", secretFile)
	}
	return showKeys(ctx, cmd, s)
}

func showKeys(ctx context.Context, cmd *cobra.Command, s *client.Session) error {
	k, err := s.Keys(ctx)
	if err != nil {
		return err
	}
	result := keysResult{
		Rotated: timeOrNull(k.Rotated), Rotating: k.Rotating, Secret: k.HasSecret, Members: append([]string{}, k.Members...),
		Credentials: shape.List(k.Credentials, credentialResultOf), Exposed: append([]string{}, k.Exposed...),
	}
	return show(cmd, result, func(t *table) { fillKeys(t, k) })
}

func fillKeys(t *table, k client.KeysStatus) {
	if k.Rotated.IsZero() {
		t.row("The cell has its first keys.")
	} else {
		t.row(fmt.Sprintf("The cell's keys were rotated at %s.", k.Rotated.UTC().Format(time.RFC3339)))
	}
	if k.Rotating {
		t.row("A rotation has not finished. Run 'chubby keys rotate' to go on with it.")
	}
	if len(k.Exposed) > 0 {
		names := shape.List(k.Exposed, func(name string) string {
			if slices.Contains(k.Replaced, name) {
				return "the former " + name + " (not the member that has the name now)"
			}
			return name
		})
		t.row(fmt.Sprintf("These removed members may still have the current keys: %s. Unless their disks were wiped, run 'chubby keys rotate'.", strings.Join(names, ", ")))
	}
	if len(k.Members) > 0 {
		t.row(fmt.Sprintf("These members still trust the old keys, until they next reach the master: %s.", strings.Join(k.Members, ", ")))
	}
	if len(k.Credentials) > 0 {
		t.row("These credentials still trust the old keys. Issue each again, and then revoke it by its ID.")
		t.row()
		fillCredentials(t, k.Credentials)
	} else if len(k.Members) == 0 && !k.Rotated.IsZero() {
		t.row("Nothing depends on older ones.")
	}
}
