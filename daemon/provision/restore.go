package provision

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"time"

	"chubby/daemon/advertise"
	"chubby/daemon/config"
	"chubby/daemon/consensus"
	"chubby/daemon/datadir"
	"chubby/daemon/master"
	"chubby/daemon/preflight"
	"chubby/internal/pki"
	"chubby/internal/state"
	"chubby/internal/wire"
)

// RestoreOptions are for Restore and Recover.
type RestoreOptions struct {
	Settings config.Settings
	Name     string // of the first replica; empty for that of the replica that it replaces, or else the host's
	Copy     bool   // the new cell is for a drill, and the old one may go on serving
}

// Restore founds a new incarnation of a cell from a backup. Old members, credentials and sessions
// have no part in it. It refuses if it finds an old replica running, but the caller must have made sure
// that there is none. A member that dir already holds is set aside, once the new one is complete.
func Restore(dir string, backup io.Reader, options RestoreOptions) (Result, error) {
	folder, err := datadir.OpenOrCreate(dir)
	if err != nil {
		return Result{}, err
	}
	defer folder.Close()
	var lastUsed uint64
	if old, err := folder.Member().Self(); err == nil {
		options.Name = cmp.Or(options.Name, old.Name)
		if server, err := replay(folder.Member(), old); err == nil { // it may be an agent's, or damaged
			lastUsed = server.Stats().Counter
		}
	}
	return reincarnate(folder, options, lastUsed, func() (*state.Machine, error) {
		machine, err := state.Restore(backup)
		if err != nil {
			return nil, fmt.Errorf("cannot restore this backup: %w", err)
		}
		return machine, nil
	})
}

// Recover is Restore from all that the replica in dir knows, for a cell that has lost its quorum
// for good. The data passes through progress on its way.
func Recover(dir string, options RestoreOptions, progress io.Writer) (Result, error) {
	folder, err := datadir.Open(dir)
	if err != nil {
		return Result{}, err
	}
	defer folder.Close()
	old, err := folder.Member().Self()
	if err != nil {
		return Result{}, err
	}
	if old.Role != pki.RoleReplica {
		return Result{}, wire.Errorf(wire.Code_INVALID_ARGUMENT, "%s is an agent's folder, and an agent stores nothing; recover from a replica, or restore a backup", dir)
	}
	options.Name = old.Name
	return reincarnate(folder, options, 0, func() (*state.Machine, error) {
		server, err := replay(folder.Member(), old)
		if err != nil {
			return nil, err
		}
		in, out := io.Pipe()
		defer in.Close()
		go func() {
			_, err := server.Snapshot().WriteTo(io.MultiWriter(out, progress))
			out.CloseWithError(err)
		}()
		return state.Restore(in)
	})
}

// replay returns a closed server with the state that a stopped replica's snapshot and whole log lead to.
func replay(dir datadir.MemberDir, self pki.Identity) (server *master.Server, err error) {
	defer func() {
		if cause := recover(); cause != nil { // the server panics at an entry that it cannot read
			err = fmt.Errorf("cannot replay this member's log: %v", cause)
		}
	}()
	store, err := dir.OpenStore(self.ID)
	if err != nil {
		return nil, err
	}
	defer store.Close()
	server = master.New(master.Config{Cell: self.Cell, ID: self.ID})
	defer server.Close()
	return server, consensus.Replay(store, server)
}

// reincarnate founds a cell with the files that load returns. lastUsed is the counter of the member that is
// being replaced, if any: the old cell went on after its backup, and no number may be used twice.
func reincarnate(folder *datadir.Folder, options RestoreOptions, lastUsed uint64, load func() (*state.Machine, error)) (Result, error) {
	machine, err := load()
	if err != nil {
		return Result{}, err
	}
	addresses := slices.Concat(options.Settings.SeedAddresses(), folder.Member().ReplicaAddresses())
	var names []string
	nameAt := map[string]string{}
	for _, m := range machine.Roster().Members {
		if !m.Agent {
			addresses, names, nameAt[m.Address] = append(addresses, m.Address), append(names, m.Name), m.Name
		}
	}
	if !options.Copy {
		if err := preflight.CheckReplicasAreStopped(addresses); err != nil {
			return Result{}, err
		}
	}
	// Access lists name local users as user@member, so a replica whose folder was deleted must get its name back.
	if options.Name == "" && len(names) == 1 {
		options.Name = names[0]
	} else if options.Name == "" {
		address, _ := advertise.Choose(options.Settings, nil) // found reports the error
		options.Name = nameAt[address]
	}
	result, err := found(folder, options.Name, options.Settings, func(first *wire.Member) *state.Machine {
		machine.Reincarnate(first, counterFloor(max(machine.Counter(), lastUsed), time.Now()))
		machine.RecordRestore(time.Now(), "on "+first.Name)
		return machine
	})
	if !slices.Contains(names, result.Name) {
		result.OldNames = slices.Sorted(slices.Values(names))
	}
	return result, err
}

const (
	// leap is more numbers than a cell uses between a backup and its loss: a day's worth at full speed.
	leap = 1 << 32
	// slowClockLeap is for a clock that is plainly wrong. A right clock makes up for it within a day.
	slowClockLeap = 1 << 36
)

// counterFloor returns the number from which a restored cell goes on. It must be above all that the old
// cell used after its backup, and above all that any earlier restore led to, which the backup may know nothing of.
//
// The wall clock in microseconds is both, since no cell uses a million numbers a second. But a wrong clock
// may lie just above the backup's counter, among the numbers that the old cell went on to use. So a clock
// that is close to the counter is trusted only by half, on top of a leap. That still rises with the
// clock, so two restores of one backup do not meet.
func counterFloor(counter uint64, now time.Time) uint64 {
	clock := uint64(max(0, now.UnixMicro()))
	if clock+2*leap < counter {
		return counter + slowClockLeap
	}
	return max(clock, clock/2+counter/2+2*leap)
}
