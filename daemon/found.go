package daemon

import (
	"cmp"

	"chubby/daemon/consensus"
	"chubby/daemon/port"
	"chubby/internal/pki"
	"chubby/internal/state"
	"chubby/internal/wire"
	"chubby/membership"
)

// newcomer is a member that is about to be made. It holds its port until it is released.
type newcomer struct {
	name, address string
	settings      Settings // with the real port
	release       func()
}

func newNewcomer(name string, settings Settings, peers []string) (*newcomer, error) {
	name, err := memberName(name)
	if err = cmp.Or(err, settings.check()); err != nil {
		return nil, err
	}
	tcp, udp, err := port.Bind(settings.listenAddress())
	if err != nil {
		return nil, err
	}
	n := &newcomer{name: name, settings: settings.bound(tcp.Addr()), release: func() { tcp.Close(); udp.Close() }}
	if n.address, err = n.settings.advertised(peers); err != nil {
		n.release()
		return nil, err
	}
	return n, nil
}

// Init founds a cell whose first replica lives in dir. An empty name means the host's.
// A failure leaves nothing behind.
func Init(dir, name string, settings Settings) (Info, error) {
	f, err := newFolder(dir)
	if err != nil {
		return Info{}, err
	}
	defer f.close()
	if err := checkSeedsAreSilent(settings); err != nil {
		return Info{}, err
	}
	return found(f, name, settings, func(first *wire.Member) (*state.Machine, error) { return state.Found(first), nil })
}

// found makes the first replica of a cell with a new ID and authority.
func found(f *folder, name string, settings Settings, begin func(first *wire.Member) (*state.Machine, error)) (Info, error) {
	n, err := newNewcomer(name, settings, nil)
	if err != nil {
		return Info{}, err
	}
	defer n.release()
	id := identity{gossipKey: membership.NewKey(), folderVersion: wire.NewestCellVersion}
	if id.authority, err = pki.NewAuthority(); err != nil {
		return Info{}, err
	}
	if id.Credentials, err = id.authority.Issue(pki.Identity{ID: pki.NewID(), Name: n.name, Role: pki.RoleReplica}, []string{n.address}); err != nil {
		return Info{}, err
	}
	machine, err := begin(&wire.Member{Id: id.Identity.ID, Name: n.name, Address: n.address})
	if err != nil {
		return Info{}, err
	}
	err = f.install(n.settings, func(dir string) error {
		if err := id.save(dir); err != nil {
			return err
		}
		store, err := id.openStore(dir)
		if err != nil {
			return err
		}
		return cmp.Or(consensus.Bootstrap(store, id.Identity.ID, machine.Snapshot()), store.Close())
	})
	info := id.info(n.address)
	info.SetAside = f.setAside
	return info, err
}
