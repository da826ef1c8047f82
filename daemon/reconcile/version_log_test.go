package reconcile

import (
	"context"
	"log/slog"
	"strings"
	"testing"

	"chubby/daemon/datadir"
	"chubby/daemon/master"
	"chubby/internal/wire"
)

// replayingCell goes through every version, as an upgraded replica does when it restarts.
type replayingCell struct {
	master.Cell
	version uint32
	done    func()
}

func (c *replayingCell) Version() uint32 { return c.version }

func (c *replayingCell) Roster() (*wire.Roster, <-chan struct{}) {
	changed := make(chan struct{})
	if c.version++; c.version < wire.NewestCellVersion {
		close(changed)
	} else {
		c.done()
	}
	return nil, changed
}

func TestRestartLogsNoVersionThatTheCellHasLeft(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	var log strings.Builder
	FolderVersion(ctx, &replayingCell{done: cancel}, datadir.MemberDir(t.TempDir()), slog.New(slog.NewTextHandler(&log, nil)))
	if strings.Count(log.String(), " version=") != 1 || strings.Contains(log.String(), " version=1") {
		t.Errorf("it logged:\n%s", &log)
	}
}
