package reconcile

import (
	"bytes"
	"cmp"
	"context"
	"log/slog"
	"time"

	"chubby/daemon/master"
	"chubby/internal/pki"
	"chubby/internal/wait"
	"chubby/internal/wire"
)

const secretPollInterval = 5 * time.Second

// Secret gives the public side of the secret in a file to a cell that has none: one that is new, restored or
// upgraded. Only a rotation changes it afterwards. It is for the master, and returns when it is done or ctx ends.
// first is the certificate of the cell's authority, for as long as the roster lists none.
func Secret(ctx context.Context, cell master.Cell, file string, first []byte, log *slog.Logger) {
	var complaint string
	complain := func(message string, args ...any) {
		if message != complaint {
			log.Warn(message, append(args, "file", file)...)
		}
		complaint = message
	}
	for ctx.Err() == nil {
		roster, changed := cell.Roster()
		secret, err := pki.LoadSecret(file)
		var key []byte
		if err == nil {
			key, _ = secret.PublicKeys()
		}
		switch {
		case err != nil || !secret.AdmitsReplicas():
			complain("the secret's file does not hold the replicas' secret", "error", err)
		case roster.GetSecret() != nil:
			if !bytes.Equal(key, roster.Secret.ReplicaKey) {
				complain("the secret in this file is not the cell's, so this host could not join again with an empty folder")
			}
			return
		case roster.HasRetired(key):
			complain("a rotation has retired the secret in this file, so the cell does not take it; put the current secret there, or a new one")
		case cell.Version() >= wire.CellVersion2:
			authority := cmp.Or(roster.GetKeys().Current(), &wire.Authority{Certificate: first})
			adopt := &wire.Secret{Endorsement: secret.Endorse(authority.Certificate), Generation: authority.Generation}
			adopt.ReplicaKey, adopt.AgentKey = secret.PublicKeys()
			if _, err := cell.Propose(ctx, &wire.Command{Op: &wire.Command_AdoptSecret{AdoptSecret: adopt}}, nil); err == nil {
				log.Info("the cell now admits hosts that have the secret", "file", file)
			}
		}
		wait.SleepOrWake(ctx, secretPollInterval, changed)
	}
}
