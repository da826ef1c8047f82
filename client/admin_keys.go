package client

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"chubby/internal/pki"
	"chubby/internal/wait"
	"chubby/internal/wire"
)

const (
	rotationPollInterval = 100 * time.Millisecond
	// switchPatience is how long a rotation waits for the last running members before it switches. Those that it
	// leaves behind miss some gossip until they have caught up, and nothing else.
	switchPatience = 3 * time.Second
)

// KeysStatus says how far the rotation of a cell's keys has got, and who still depends on old ones.
type KeysStatus struct {
	Rotated     time.Time // when the current keys took over; zero if they are the cell's first
	Rotating    bool      // a rotation has begun, and has not finished
	HasSecret   bool
	Members     []string     // that have not stored the current keys
	Credentials []Credential // that were issued under older ones
	Exposed     []string     // the latest members to be removed that may have the current keys
	Replaced    []string     // those of Exposed whose name another member has since taken
}

// Keys needs cell version 2.
func (a Admin) Keys(ctx context.Context) (KeysStatus, error) {
	roster, err := a.keysRoster(ctx)
	if err != nil {
		return KeysStatus{}, err
	}
	keys := roster.GetKeys()
	current := keys.Current().GetGeneration()
	status := KeysStatus{
		Rotated: timeOrZero(keys.GetSwitchedUnixMs()), Rotating: keys.GetPhase() != wire.Keys_IDLE, HasSecret: roster.GetSecret() != nil, Exposed: keys.GetExposed(),
	}
	for _, m := range roster.GetMembers() {
		if current > 0 && m.Stage <= current { // the switch is the stage after the one at which an authority began
			status.Members = append(status.Members, m.Name)
		}
		if slices.Contains(status.Exposed, m.Name) {
			status.Replaced = append(status.Replaced, m.Name)
		}
	}
	credentials, err := a.Credentials(ctx)
	status.Credentials = slices.DeleteFunc(credentials, func(c Credential) bool { return c.generation >= current })
	return status, err
}

func (a Admin) keysRoster(ctx context.Context) (*wire.Roster, error) {
	answer, err := a.session.query(ctx, &wire.Query{Kind: wire.Query_KEYS})
	return answer.GetRoster(), err
}

// RotateOptions are for RotateKeys.
type RotateOptions struct {
	// Secret is the text of a new secret from `chubby secret`. A cell that has one needs it.
	Secret []byte
	// Progress hears of each step that the cell has taken.
	Progress func(step string)
}

// RotateKeys gives the cell a new authority, and its members new keys, while it serves. It returns when every
// running member has them, and any other fetches them when it is back. After an error, or the end of ctx, the
// same call goes on from where the cell has got to. It needs cell version 2.
func (a Admin) RotateKeys(ctx context.Context, options RotateOptions) error {
	r := rotation{admin: a}
	if options.Secret != nil {
		var err error
		if r.secret, err = pki.ParseSecret(options.Secret); err != nil {
			return wire.Errorf(wire.Code_INVALID_ARGUMENT, "%v", err)
		} else if !r.secret.AdmitsReplicas() {
			return wire.Errorf(wire.Code_INVALID_ARGUMENT, "a rotation needs the replicas' secret, and this is the agents'")
		}
	}
	var obstacle error
	for {
		step, err := r.advance(ctx)
		switch {
		case err == nil && r.finished:
			return nil
		case err == nil:
			if options.Progress != nil {
				options.Progress(step)
			}
			continue
		case ctx.Err() != nil:
		case errors.Is(err, ErrConflict), errors.Is(err, ErrUnavailable), errors.Is(err, ErrTimeout), errors.Is(err, ErrOutcomeUnknown):
			obstacle = err
		default:
			return err
		}
		if !wait.Sleep(ctx, rotationPollInterval) {
			if err := interrupted(ctx); obstacle == nil || !errors.Is(err, ErrTimeout) {
				return err
			}
			return wire.Errorf(wire.Code_UNAVAILABLE, "the rotation has not finished (%v); run the same command again", obstacle)
		}
	}
}

// rotation is one call of RotateKeys. All that it knows of the cell it reads again before each step, since a step
// may have applied without an answer, and another administrator may be at work.
type rotation struct {
	admin    Admin
	secret   *pki.Secret
	begun    time.Time // when this call first saw the cell
	from     uint64    // the generation that it retires
	finished bool
}

// advance has the cell take the next step, and describes it.
func (r *rotation) advance(ctx context.Context) (string, error) {
	roster, err := r.admin.keysRoster(ctx)
	if err != nil {
		return "", err
	}
	keys := roster.GetKeys()
	current := keys.Current().GetGeneration()
	if r.begun.IsZero() {
		r.begun, r.from = time.Now(), current
		if keys.GetPhase() == wire.Keys_SWITCHED && (r.secret == nil || r.isCells(roster.Secret)) {
			r.from-- // an earlier call has got this far
		}
	}
	step := &wire.RotateKeys{Stage: keys.GetStage()}
	switched := current > r.from && (r.secret == nil || r.isCells(roster.Secret))
	switch {
	case switched && keys.Phase != wire.Keys_SWITCHED: // the removal of a member also ends that phase
		err = r.awaitMembers(ctx, roster)
		r.finished = err == nil
		return "", err
	case switched:
		step.Step = wire.RotateKeys_FINISH
		return "every running member has switched", r.take(ctx, step, r.awaitMembers(ctx, roster))
	case r.secret == nil && roster.GetSecret() != nil:
		return "", wire.Errorf(wire.Code_INVALID_ARGUMENT, "the cell has a secret, which must change too, since a retired host may have it; name a file for the new one with --secret-file")
	case r.secret != nil && r.isCells(roster.GetSecret()):
		return "", wire.Errorf(wire.Code_INVALID_ARGUMENT, "the cell has this secret already; to rotate its keys again, give --secret-file a new file")
	case keys.GetNext() == nil:
		return "the members are fetching new keys", r.take(ctx, step, nil)
	}
	if step.Step = wire.RotateKeys_SWITCH; r.secret != nil {
		step.Secret = &wire.Secret{Endorsement: r.secret.Endorse(keys.Next.Certificate), Generation: keys.Next.Generation}
		step.Secret.ReplicaKey, step.Secret.AgentKey = r.secret.PublicKeys()
	}
	if time.Since(r.begun) < switchPatience {
		err = r.awaitMembers(ctx, roster)
	}
	return "the cell has switched to the new keys", r.take(ctx, step, err)
}

func (r *rotation) isCells(secret *wire.Secret) bool {
	key, _ := r.secret.PublicKeys()
	return bytes.Equal(key, secret.GetReplicaKey())
}

// take proposes a step, unless there is an obstacle.
func (r *rotation) take(ctx context.Context, step *wire.RotateKeys, obstacle error) error {
	if obstacle != nil {
		return obstacle
	}
	_, err := r.admin.session.command(ctx, &wire.Command{Op: &wire.Command_RotateKeys{RotateKeys: step}})
	return err
}

// awaitMembers returns an error while a member that the master sees running has not stored the roster's stage.
func (r *rotation) awaitMembers(ctx context.Context, roster *wire.Roster) error {
	behind := map[string]bool{}
	for _, m := range roster.Members {
		if m.Stage < roster.Keys.Stage {
			behind[m.Id] = true
		}
	}
	if len(behind) == 0 {
		return nil
	}
	s := r.admin.session
	status, err := askStatus(ctx, &s.opts, s.endpoints)
	if err != nil {
		return err
	}
	var names []string
	for _, m := range status.Members {
		if behind[m.Id] && (m.Alive || !status.Quorum) {
			names = append(names, m.Name)
		}
	}
	if names != nil {
		return wire.Errorf(wire.Code_UNAVAILABLE, "these members have yet to store the new keys: %.500s", strings.Join(names, ", "))
	}
	return nil
}
