package provision

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"math/rand/v2"
	"os"
	"time"

	"chubby/daemon/advertise"
	"chubby/daemon/config"
	"chubby/daemon/datadir"
	"chubby/daemon/enrol"
	"chubby/daemon/founding"
	"chubby/daemon/port"
	"chubby/internal/pki"
	"chubby/internal/state"
	"chubby/internal/wait"
	"chubby/internal/wire"
)

// The pauses between a host's rounds of questions. Agents ask less often, since there may be thousands.
const (
	firstPause          = 50 * time.Millisecond
	longestPause        = time.Second
	longestPauseOfAgent = 4 * time.Second
)

// ErrChanged ends BySecret when the operator has given the host another secret, or has deleted or brought the data of
// a former cell. Call it again.
var ErrChanged = errors.New("the secret or the folder has changed")

// CheckSecret reads the secret that the settings name, and refuses settings with which it could make no member.
func CheckSecret(settings config.Settings) (*pki.Secret, error) {
	secret, err := pki.LoadSecret(string(settings.SecretFile))
	switch {
	case errors.Is(err, fs.ErrPermission):
		return nil, wire.Errorf(wire.Code_PERMISSION_DENIED, "%v", err)
	case err != nil:
		return nil, wire.Errorf(wire.Code_INVALID_ARGUMENT, "%v", err)
	case !secret.AdmitsReplicas() && !bool(settings.Agent):
		return nil, wire.Errorf(wire.Code_INVALID_ARGUMENT, "%s is the agents' secret, which cannot enrol a replica; add --agent, or give the replicas' secret", settings.SecretFile)
	case len(settings.Seeds) == 0:
		return nil, wire.Errorf(wire.Code_INVALID_ARGUMENT, "a secret needs the replicas' names or addresses; give them with --seeds A,B,C")
	}
	_, err = nameOrHost(settings.Name)
	return secret, cmp.Or(err, settings.Check())
}

// BySecret makes a member in a folder that has none, however long that takes: it joins the cell at the seeds, or
// founds one with them. After each round of questions that leads to neither, it tells waiting what for.
// listen is the settings' address with its name resolved.
func BySecret(ctx context.Context, folder *datadir.Folder, settings config.Settings, listen string, log *slog.Logger, waiting func(reason string)) error {
	settings.Name = cmp.Or(settings.Name, folder.KeptName())
	if info, err := os.Stat(string(settings.SecretFile)); err == nil && !info.Mode().IsRegular() {
		return wire.Errorf(wire.Code_INVALID_ARGUMENT, "the secret is read more than once, so %s must be a plain file", settings.SecretFile)
	}
	secret, err := CheckSecret(settings)
	if err != nil {
		return err
	}
	tcp, udp, err := port.Bind(listen)
	if err != nil {
		return err
	}
	defer udp.Close()
	defer tcp.Close()
	a := applicant{folder: folder, secret: secret, settings: settings.BoundTo(tcp.Addr()), log: log}
	a.name, _ = nameOrHost(settings.Name) // CheckSecret has passed it
	// The flags of `serve` are not saved, since the next start may have another address.
	if a.saved, err = datadir.LoadSettings(folder.Path()); err != nil {
		return err
	}
	defer folder.Restrict(settings)

	own, longest := founding.Config{Name: a.name, Saved: folder.HasFormerData(), NewTurn: pki.NewID}, longestPauseOfAgent
	if !settings.Agent {
		own.Expect, longest = int(settings.Expect), longestPause
	}
	host := founding.NewHost(own)
	if !settings.Agent {
		answering, err := secret.FounderConfig()
		if err != nil {
			return err
		}
		go founding.Serve(tcp, answering, host)
	}
	for pause := firstPause; ; pause = min(2*pause, longest) {
		reason, err := a.try(ctx, host)
		if err != nil || reason == "" {
			return err
		}
		if ctx.Err() == nil {
			waiting(reason)
		}
		if !wait.Sleep(ctx, pause/2+rand.N(pause/2)) {
			return ctx.Err()
		}
		if current, err := CheckSecret(settings); err == nil && !bytes.Equal(current.Marshal(), secret.Marshal()) || folder.HasFormerData() != own.Saved {
			return ErrChanged
		}
	}
}

// applicant is a host that has a secret and no member.
type applicant struct {
	folder          *datadir.Folder
	secret          *pki.Secret
	name            string
	settings, saved config.Settings
	log             *slog.Logger
}

// try returns what the host must wait for, or "" once the folder has a member.
func (a *applicant) try(ctx context.Context, host *founding.Host) (reason string, err error) {
	var answers []founding.Answer
	next := founding.Decision{Action: founding.AskAgain}
	for next.Action == founding.AskAgain {
		answers = founding.Ask(ctx, a.secret, a.settings.SeedAddresses())
		next = host.Decide(answers)
	}
	if next.Action == founding.Wait {
		return next.Reason, nil
	}
	var peers []string
	for _, answer := range answers {
		if answer.Standing != founding.Unknown {
			peers = append(peers, answer.Address)
		}
	}
	address, err := advertise.Choose(a.settings, peers)
	if err == nil {
		err = advertise.CheckReachable(ctx, address, peers)
	}
	if err != nil {
		return "", err
	}
	if next.Action == founding.Found {
		return "", a.found(address)
	}
	id, err := enrol.JoinBySecret(ctx, a.folder, enrol.Applicant{Secret: a.secret, Name: a.name, Address: address, Agent: bool(a.settings.Agent)}, next.Members)
	if err != nil {
		host.Rest()
		return fmt.Sprintf("the cell to admit this host (%v)", err), nil
	}
	if err := a.folder.Install(a.saved, func(dir datadir.MemberDir) error { return dir.Create(id) }); err != nil {
		return "", err
	}
	a.log.Info("joined the cell", "cell", id.Self().Cell)
	return "", nil
}

// found starts the tokens from the clock. The same hosts may have had a cell before, all of which was wiped,
// and resources that check tokens remember that cell's.
func (a *applicant) found(address string) error {
	n := &newcomer{name: a.name, address: address, settings: a.saved}
	result, err := n.found(a.folder, func(first *wire.Member) *state.Machine { return state.FoundAbove(first, counterFloor(0, time.Now())) })
	if err == nil {
		a.log.Warn("founded a new cell, since every expected replica is there and empty", "cell", result.Cell)
	}
	return err
}
