// Package provision makes a member in a data folder, for daemon.Run to serve. Init founds a cell, and Join
// enters one. BySecret waits until it can do either. Restore and Recover found a cell that has the files of an old one.
//
// In all of them the member appears whole or not at all. For Init and Join an empty name means the host's.
package provision

import (
	"cmp"
	"context"
	"fmt"
	"os"

	"chubby/daemon/advertise"
	"chubby/daemon/config"
	"chubby/daemon/consensus"
	"chubby/daemon/datadir"
	"chubby/daemon/enrol"
	"chubby/daemon/port"
	"chubby/daemon/preflight"
	"chubby/internal/pki"
	"chubby/internal/state"
	"chubby/internal/wire"
	"chubby/membership"
)

// Result is the member that was made.
type Result struct {
	pki.Identity
	Address  string   // as advertised
	SetAside string   // where Restore or Recover has put the member that it replaced
	OldNames []string // of the old cell's replicas, if Restore has given the member none of them
}

// Init founds a cell whose first replica lives in dir. A failure leaves nothing behind.
func Init(dir, name string, settings config.Settings) (Result, error) {
	folder, err := datadir.Create(dir)
	if err != nil {
		return Result{}, err
	}
	defer folder.Close()
	if err := preflight.CheckSeedsAreSilent(settings.SeedAddresses()); err != nil {
		return Result{}, err
	}
	return found(folder, name, settings, func(first *wire.Member) *state.Machine { return state.Found(first) })
}

// Join enrols a new member in the cell that made the token. A failure leaves nothing behind, unless the cell
// may have admitted the member: the error is then OUTCOME_UNKNOWN or says so, and the same call completes the join.
func Join(ctx context.Context, dir, token, name string, settings config.Settings) (Result, error) {
	invitation, err := pki.ParseInvitation(token)
	if err != nil {
		return Result{}, wire.Errorf(wire.Code_INVALID_ARGUMENT, "%v", err)
	}
	folder, err := datadir.Create(dir)
	if err != nil {
		return Result{}, err
	}
	defer folder.Close()
	n, err := newNewcomer(name, settings, invitation.Addresses)
	if err != nil {
		return Result{}, err
	}
	defer n.releasePort()
	if err := advertise.CheckReachable(ctx, n.address, invitation.Addresses); err != nil {
		return Result{}, err
	}
	id, err := enrol.Join(ctx, folder, invitation, n.name, n.address)
	if err != nil {
		return Result{}, err
	}
	if err := folder.Install(n.settings, func(dir datadir.MemberDir) error { return dir.Create(id) }); err != nil {
		return Result{}, fmt.Errorf("the cell admitted this member, but saving it failed: %w; mend that and run the same command again", err)
	}
	return Result{Identity: id.Self(), Address: n.address}, nil
}

// found makes the first replica of a cell with a new ID and authority. begin returns the cell's first state.
func found(folder *datadir.Folder, name string, settings config.Settings, begin func(first *wire.Member) *state.Machine) (Result, error) {
	n, err := newNewcomer(name, settings, nil)
	if err != nil {
		return Result{}, err
	}
	defer n.releasePort()
	return n.found(folder, begin)
}

func (n *newcomer) found(folder *datadir.Folder, begin func(first *wire.Member) *state.Machine) (_ Result, err error) {
	id := datadir.Identity{GossipKey: membership.NewKey(), FolderVersion: wire.NewestCellVersion}
	if id.Authority, err = pki.NewAuthority(); err != nil {
		return Result{}, err
	}
	if id.Credentials, err = id.Authority.Issue(pki.Identity{ID: pki.NewID(), Name: n.name, Role: pki.RoleReplica}, []string{n.address}); err != nil {
		return Result{}, err
	}
	self := id.Self()
	machine := begin(&wire.Member{Id: self.ID, Name: n.name, Address: n.address, Keys: [][]byte{id.Credentials.Key().Public()}})
	err = folder.Install(n.settings, func(dir datadir.MemberDir) error {
		if err := dir.Create(id); err != nil {
			return err
		}
		store, err := dir.OpenStore(self.ID)
		if err != nil {
			return err
		}
		return cmp.Or(consensus.Bootstrap(store, self.ID, machine.Snapshot()), store.Close())
	})
	return Result{Identity: self, Address: n.address, SetAside: folder.SetAside()}, err
}

// newcomer is a member that is about to be made. It holds its port meanwhile, which shows that the port is
// free, and turns port 0 into a number that can be saved and told to the cell.
type newcomer struct {
	name, address string
	settings      config.Settings // with the real port
	releasePort   func()
}

func newNewcomer(name string, settings config.Settings, peers []string) (*newcomer, error) {
	name, err := nameOrHost(name)
	if err != nil {
		return nil, err
	}
	if err := settings.Check(); err != nil {
		return nil, err
	}
	tcp, udp, err := port.Bind(settings.ListenAddress())
	if err != nil {
		return nil, err
	}
	n := &newcomer{name: name, settings: settings.BoundTo(tcp.Addr()), releasePort: func() { tcp.Close(); udp.Close() }}
	if n.address, err = advertise.Choose(n.settings, peers); err != nil {
		n.releasePort()
		return nil, err
	}
	return n, nil
}

func nameOrHost(name string) (string, error) {
	if name == "" {
		name, _ = os.Hostname() // an empty one is refused below
	}
	if err := pki.ValidName(name); err != nil {
		return "", wire.Errorf(wire.Code_INVALID_ARGUMENT, "%v; choose another with --name", err)
	}
	return name, nil
}
