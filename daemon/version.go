package daemon

import (
	"context"
	"sync"
	"time"

	"chubby/internal/wire"
)

const versionPollInterval = 500 * time.Millisecond

// raiseVersion runs for one spell as master. It raises the cell's version once every replica can run a later one.
func (r *replica) raiseVersion(ctx context.Context) {
	for r.server.Version() < wire.NewestCellVersion {
		versions := r.askVersions(ctx)
		if version := oldestVersion(r.roster(), versions); version > r.server.Version() {
			raise := &wire.Command{Op: &wire.Command_RaiseVersion{RaiseVersion: &wire.RaiseVersion{Version: version}}}
			_, err := r.server.Propose(ctx, raise, func(current uint32, roster *wire.Roster) *wire.Error {
				if current >= version || oldestVersion(roster, versions) < version {
					return wire.Errorf(wire.Code_CONFLICT, "a replica has joined meanwhile")
				}
				return nil
			})
			r.log.Debug("proposed to raise the cell's version", "version", version, "error", err)
		}
		if !sleep(ctx, versionPollInterval) {
			return
		}
	}
}

// askVersions returns the newest version that each replica says it can run, by ID. Gossip's word would
// not do, since a replica that is down may come back with an older build.
func (r *replica) askVersions(ctx context.Context) map[string]uint32 {
	ctx, cancel := context.WithTimeout(ctx, r.answersWithin())
	defer cancel()
	var (
		mu       sync.Mutex
		asking   sync.WaitGroup
		versions = map[string]uint32{r.self.ID: wire.NewestCellVersion}
	)
	for _, other := range r.otherReplicas() {
		asking.Go(func() {
			answer, _ := r.ask(ctx, other.ID, other.Address, &wire.Hello{Locate: true})
			mu.Lock()
			defer mu.Unlock()
			versions[other.ID] = answer.GetRedirect().GetNewestVersion()
		})
	}
	asking.Wait()
	return versions
}

// oldestVersion counts a replica that has said nothing as running version 1.
func oldestVersion(roster *wire.Roster, versions map[string]uint32) uint32 {
	oldest := uint32(wire.NewestCellVersion)
	for _, m := range roster.GetMembers() {
		if !m.Agent {
			oldest = min(oldest, max(versions[m.Id], wire.CellVersion1))
		}
	}
	return oldest
}

// versionOf is what gossip last said of a replica, which is good enough for an error message.
func (r *replica) versionOf(id string) uint32 { return (*r.versions.Load())[id] }

// markFolderVersion gives the data folder the cell's version whenever that rises. An older build then
// refuses the folder at once, where it would otherwise start, and stop at the first entry that it cannot read.
func (r *replica) markFolderVersion() {
	for marked := uint32(0); ; {
		_, changed := r.server.Roster()
		if version := r.server.Version(); version > marked {
			r.log.Info("the cell's version", "version", version)
			if err := raiseFolderVersion(r.dir, version); err != nil {
				r.log.Warn("cannot note the cell's version in the data folder", "error", err)
			}
			marked = version
		}
		select {
		case <-changed:
		case <-r.ctx.Done():
			return
		}
	}
}

// canRun refuses to enrol a replica that could not read the cell's log. An agent reads none.
func canRun(request enrolRequest) func(uint32, *wire.Roster) *wire.Error {
	return func(version uint32, _ *wire.Roster) *wire.Error {
		if newest := max(request.Version, wire.CellVersion1); !request.Agent && newest < version {
			return wire.Errorf(wire.Code_INVALID_ARGUMENT, "the cell has version %d, and this Chubby runs only up to version %d; upgrade it, and join again", version, newest)
		}
		return nil
	}
}
