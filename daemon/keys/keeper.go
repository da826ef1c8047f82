package keys

import (
	"context"
	"errors"
	"log/slog"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"chubby/daemon/datadir"
	"chubby/daemon/discovery"
	"chubby/internal/pki"
	"chubby/internal/wait"
)

const (
	firstPause        = 20 * time.Millisecond
	longestPause      = 2 * time.Second
	failuresToWarning = 10
)

// Keeper has a member's keys, and keeps them up to date. It is safe for concurrent use.
type Keeper struct {
	dir      datadir.MemberDir
	identity atomic.Pointer[datadir.Identity]
	changed  atomic.Pointer[time.Time]
}

// NewKeeper starts nothing.
func NewKeeper(dir datadir.MemberDir, id datadir.Identity) *Keeper {
	k := &Keeper{dir: dir}
	k.identity.Store(&id)
	k.changed.Store(&time.Time{})
	return k
}

// Identity returns the member with its present keys.
func (k *Keeper) Identity() datadir.Identity { return *k.identity.Load() }

// LastChange returns when the keys last changed in this run, or the zero time.
func (k *Keeper) LastChange() time.Time { return *k.changed.Load() }

// KeeperConfig is what a Keeper needs of its member in order to run.
type KeeperConfig struct {
	// Announced returns wire.Redirect.Keys, and a channel that is closed when that may have changed.
	Announced func() (uint64, <-chan struct{})
	Master    *discovery.MasterView
	Dial      Dial
	Server    *Server                // the member's own; nil on an agent
	Use       func(datadir.Identity) // takes new keys, once they are stored
	Logger    *slog.Logger
}

// Run lasts until ctx ends. It asks the master once in any case, since the roster may lack the member's key.
func (k *Keeper) Run(ctx context.Context, config KeeperConfig) {
	f := fetcher{Keeper: k, config: config, nextKey: pki.NewKey()}
	for failures, pause := 0, firstPause; ctx.Err() == nil; {
		announced, changed := config.Announced()
		if announced <= f.settled {
			select {
			case <-changed:
			case <-ctx.Done():
			}
		} else if err := f.fetch(ctx, announced); err == nil {
			failures, pause = 0, firstPause
		} else {
			if failures++; failures == failuresToWarning {
				config.Logger.Warn("cannot bring this member's keys up to date, and keeps trying", "error", err)
			}
			wait.Sleep(ctx, pause/2+rand.N(pause))
			pause = min(2*pause, longestPause)
		}
	}
}

type fetcher struct {
	*Keeper
	config  KeeperConfig
	nextKey pki.Key
	settled uint64 // the announcement that the master knows this member to have followed
}

// fetch stores a keyring before the member uses it. The next request then tells the master so.
func (f *fetcher) fetch(ctx context.Context, announced uint64) error {
	id := f.Identity()
	answer, err := f.askMaster(ctx, id)
	switch {
	case err != nil:
		return err
	case answer.Keyring == nil && answer.Revision+1 < announced:
		return errors.New("the master has yet to apply its log")
	case answer.Keyring == nil:
		f.settled = answer.Revision + 1
		return nil
	}
	key := id.Credentials.Key()
	if answer.Rekeyed {
		key = f.nextKey
	}
	renewed, err := id.WithKeyring(answer.Keyring, key)
	if err == nil {
		err = f.dir.SaveKeys(renewed)
	}
	if err != nil {
		return err
	}
	f.nextKey = pki.NewKey()
	f.changed.Store(new(time.Now()))
	f.identity.Store(&renewed)
	f.config.Use(renewed)
	if renewed.Credentials.Fingerprint() != id.Credentials.Fingerprint() {
		f.config.Logger.Info("this member has switched to the cell's new keys")
	}
	return nil
}

func (f *fetcher) askMaster(ctx context.Context, id datadir.Identity) (reply, error) {
	r := request{NextKey: f.nextKey.Public()}
	if id.Keyring != nil {
		r.Stage, r.Revision = id.Keyring.Stage, id.Keyring.Revision
	}
	master, changed, err := f.config.Master.Await(ctx)
	if err != nil {
		return reply{}, err
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	ctx, end := wait.UntilClosed(ctx, changed)
	defer end()
	if master.Member == id.Self().ID && f.config.Server != nil {
		return f.config.Server.answer(ctx, id.Self(), id.Credentials.Key().Public(), r)
	}
	return f.config.Dial.ask(ctx, master.Address, master.Member, r)
}
