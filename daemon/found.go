package daemon

import (
	"cmp"
	"fmt"
	"io"
	"time"

	"chubby/daemon/consensus"
	"chubby/daemon/master"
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
	return found(f, name, settings, func(first *wire.Member) (*state.Machine, error) { return state.Found(first), nil })
}

// Restore founds a new incarnation of a cell from a backup. Old members, credentials and sessions
// have no part in it, and the caller must have made sure that the old members are stopped.
// A member that dir already holds is replaced, once the new one is complete.
func Restore(dir string, backup io.Reader, name string, settings Settings) (Info, error) {
	open := newFolder
	if Prepared(dir) {
		open = lockFolder
	}
	f, err := open(dir)
	if err != nil {
		return Info{}, err
	}
	defer f.close()
	if old, err := Inspect(dir); err == nil {
		name = cmp.Or(name, old.Name)
	}
	return found(f, name, settings, func(first *wire.Member) (*state.Machine, error) {
		machine, err := reincarnate(backup, first)
		if err != nil {
			return nil, fmt.Errorf("cannot restore this backup: %w", err)
		}
		return machine, nil
	})
}

// Recover is Restore from all that the replica in dir knows, for a cell that has lost its quorum
// for good. The data passes through progress on its way.
func Recover(dir string, settings Settings, progress io.Writer) (Info, error) {
	f, err := openFolder(dir)
	if err != nil {
		return Info{}, err
	}
	defer f.close()
	old, err := loadIdentity(f.path(memberDir))
	if err != nil {
		return Info{}, err
	}
	if old.authority == nil {
		return Info{}, invalid("%s is an agent's folder, and an agent stores nothing; recover from a replica, or restore a backup", dir)
	}
	return found(f, old.Identity.Name, settings, func(first *wire.Member) (*state.Machine, error) {
		snapshot, err := old.replay(f.path(memberDir))
		if err != nil {
			return nil, err
		}
		in, out := io.Pipe()
		defer in.Close()
		go func() {
			_, err := snapshot.WriteTo(io.MultiWriter(out, progress))
			out.CloseWithError(err)
		}()
		return reincarnate(in, first)
	})
}

// replay returns the state that a stopped replica's snapshot and whole log lead to.
func (id identity) replay(dir string) (snapshot io.WriterTo, err error) {
	defer func() {
		if cause := recover(); cause != nil { // how the server refuses an entry
			err = fmt.Errorf("cannot replay this member's log: %v", cause)
		}
	}()
	store, err := id.openStore(dir)
	if err != nil {
		return nil, err
	}
	defer store.Close()
	server := master.New(master.Config{Cell: id.Identity.Cell, ID: id.Identity.ID})
	defer server.Close()
	if err := consensus.Replay(store, server); err != nil {
		return nil, err
	}
	return server.Snapshot(), nil
}

// slowClockLeap is more numbers than a cell uses between a backup and its loss. A right clock
// makes up for it within a day.
const slowClockLeap = 1 << 36

// reincarnate lifts the counter to the wall clock in microseconds: above whatever the old cell
// handed out after the snapshot, since no cell uses a million numbers a second.
func reincarnate(snapshot io.Reader, first *wire.Member) (*state.Machine, error) {
	machine, err := state.Restore(snapshot)
	if err != nil {
		return nil, err
	}
	floor := uint64(max(0, time.Now().UnixMicro()))
	if floor <= machine.Counter() { // this clock is behind that of an earlier restore
		floor = machine.Counter() + slowClockLeap
	}
	machine.Reincarnate(first, floor)
	return machine, nil
}

// found makes the first replica of a cell with a new ID and authority.
func found(f *folder, name string, settings Settings, begin func(first *wire.Member) (*state.Machine, error)) (Info, error) {
	n, err := newNewcomer(name, settings, nil)
	if err != nil {
		return Info{}, err
	}
	defer n.release()
	id := identity{gossipKey: membership.NewKey()}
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
	return id.info(n.address), f.install(n.settings, func(dir string) error {
		if err := id.save(dir); err != nil {
			return err
		}
		store, err := id.openStore(dir)
		if err != nil {
			return err
		}
		return cmp.Or(consensus.Bootstrap(store, id.Identity.ID, machine.Snapshot()), store.Close())
	})
}
