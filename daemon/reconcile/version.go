package reconcile

import (
	"context"
	"log/slog"
	"time"

	"chubby/daemon/datadir"
	"chubby/daemon/master"
	"chubby/internal/wait"
	"chubby/internal/wire"
)

const versionPollInterval = 500 * time.Millisecond

// CellVersion raises the cell's version once every replica can run a later one. It is for the master, and
// runs until ctx ends. askVersions returns the newest version that each replica can run, by ID.
func CellVersion(ctx context.Context, cell master.Cell, askVersions func(context.Context) map[string]uint32, log *slog.Logger) {
	for cell.Version() < wire.NewestCellVersion {
		versions := askVersions(ctx)
		roster, _ := cell.Roster()
		if version := oldestVersion(roster, versions); version > cell.Version() {
			raise := &wire.Command{Op: &wire.Command_RaiseVersion{RaiseVersion: &wire.RaiseVersion{Version: version}}}
			_, err := cell.Propose(ctx, raise, func(current uint32, roster *wire.Roster) *wire.Error {
				if current >= version || oldestVersion(roster, versions) < version {
					return wire.Errorf(wire.Code_CONFLICT, "a replica has joined meanwhile")
				}
				return nil
			})
			log.Debug("proposed to raise the cell's version", "version", version, "error", err)
		}
		if !wait.Sleep(ctx, versionPollInterval) {
			return
		}
	}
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

// FolderVersion gives a replica's folder the cell's version whenever that rises, until ctx ends. An older build
// then refuses the folder at once. Otherwise it would start, and stop at the first entry that it cannot read.
func FolderVersion(ctx context.Context, cell master.Cell, dir datadir.MemberDir, log *slog.Logger) {
	for marked := uint32(0); ; {
		_, changed := cell.Roster()
		if version := cell.Version(); version > marked {
			// A replica that restarts goes through the older versions again, as it applies its log.
			if version == wire.NewestCellVersion {
				log.Info("the cell's version is the newest that this build can run", "version", version)
			}
			if err := dir.RaiseVersion(version); err != nil {
				log.Warn("cannot note the cell's version in the data folder", "error", err)
			}
			marked = version
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return
		}
	}
}
