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
	for complain := true; ctx.Err() == nil; {
		roster, changed := cell.Roster()
		secret, err := pki.LoadSecret(file)
		switch {
		case err != nil || !secret.AdmitsReplicas():
			if complain {
				log.Warn("the secret's file does not hold the replicas' secret", "file", file, "error", err)
			}
			complain = false
		case roster.GetSecret() != nil:
			if key, _ := secret.PublicKeys(); !bytes.Equal(key, roster.Secret.ReplicaKey) {
				log.Warn("the secret in this file is not the cell's, so this host could not join again with an empty folder", "file", file)
			}
			return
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
