package daemon

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"sync"
	"time"

	"chubby/daemon/config"
	"chubby/daemon/consensus"
	"chubby/daemon/datadir"
	"chubby/daemon/observe"
	"chubby/daemon/preflight"
	"chubby/daemon/rescue"
	"chubby/internal/fsutil"
	"chubby/internal/gcpace"
)

// stopTimeoutAfterLoss bounds the stop of a replica that has lost its files. Closing a database whose
// file was cut short can hang, and the state must be rescued all the same.
const stopTimeoutAfterLoss = 10 * time.Second

var errSpaceFreed = errors.New("the disk has space again")

// Run serves the member in dir until ctx ends or the member fails. It calls ready, unless that is
// nil, once the port is served, and the socket too unless its group is slow to look up; that needs no quorum, and ready must not block.
// A master hands over before it stops. When Run returns, the port and the files are free.
//
// With a secret in the settings the folder may be empty. Run then first waits to found a cell or to join one.
//
// A full disk is no failure. The replica is started again as an agent, so that its host's programs keep
// their sessions, and once more as a replica when there is space.
func Run(ctx context.Context, dir string, settings config.Settings, ready func()) error {
	if err := settings.Check(); err != nil {
		return err
	}
	log := observe.NewLog(settings)
	defer log.Flush() // last, when the port and the folder are free
	folder, err := openFolder(dir, settings)
	if err != nil {
		return rescue.MentionSaved(dir, err)
	}
	defer folder.Close()
	if ready != nil {
		ready = sync.OnceFunc(ready)
	}
	if datadir.Prepared(dir) {
		if err := preflight.CheckNotACopy(folder.Member()); err != nil {
			return err
		}
	}
	// The state is also kept while the disk is full, since an operator may delete the wrong file to make room.
	var last *rescue.State
	for diskFull := false; ; {
		if err := awaitMember(ctx, folder, settings, log.Logger(), ready); errors.Is(err, context.Canceled) {
			return nil
		} else if err != nil {
			return err
		}
		m := newMember(folder.Member(), settings, settings.SocketAddress(dir), log, diskFull)
		err := m.run(ctx, ready)
		settings = m.reloaded
		if m.replica != nil && (datadir.IsLost(err) || fsutil.IsDiskFull(err)) {
			last = m.replica.lastState()
		}
		if errors.Is(err, errTurnedAway) {
			err = m.leave(ctx, folder)
		}
		switch {
		case errors.Is(err, errForgotten):
		case errors.Is(err, errSpaceFreed):
			log.Logger().Info("the disk has space again")
			diskFull, last = false, nil
		case fsutil.IsDiskFull(err) && !diskFull:
			log.Logger().Error("the disk is full; until space is freed this member only relays its host's programs, and then resumes by itself", "error", err)
			diskFull = true
		case datadir.IsLost(err) && last != nil:
			return rescue.Save(ctx, dir, last, err, log.Logger())
		default:
			return rescue.MentionSaved(dir, err)
		}
		if ctx.Err() != nil {
			return nil
		}
	}
}

// run starts the member, serves until ctx ends or the member fails, and stops it.
func (m *member) run(ctx context.Context, ready func()) error {
	err := m.start(ctx)
	if err == nil {
		err = m.serve(ctx, ready)
	} else if ctx.Err() != nil && errors.Is(err, ctx.Err()) {
		err = nil // it was told to stop while it waited for DNS
	}
	if datadir.IsLost(err) {
		stopping, stopped := context.WithTimeout(context.Background(), stopTimeoutAfterLoss)
		go func() {
			defer stopped()
			_ = m.stop() // it would report the same loss
		}()
		<-stopping.Done()
		return err
	}
	stopErr := m.stop()
	if datadir.IsLost(stopErr) { // the store checks its files once more as it closes
		return stopErr
	}
	return cmp.Or(err, stopErr)
}

func (m *member) serve(ctx context.Context, ready func()) error {
	if ready != nil {
		ready()
	}
	gcpace.Start()
	// Reading the journal and the snapshot took memory. Giving it back waits until the clients have reconnected.
	defer time.AfterFunc(time.Second/2, debug.FreeOSMemory).Stop()
	for {
		select {
		case read := <-m.settings.Reloads:
			m.reload(read)
		case <-ctx.Done():
			m.logger.Info("stopping")
			return nil
		case err := <-m.failure:
			if errors.Is(err, consensus.ErrCopy) {
				return m.locateCopy(ctx, err)
			}
			return err
		}
	}
}

// locateCopy adds to consensus.ErrCopy where the other process runs.
func (m *member) locateCopy(ctx context.Context, err error) error {
	if address := m.peers.FindCopy(ctx, m.address); address != "" {
		return fmt.Errorf("%w\nthe other process is at %s, and this one was at %s", err, address, m.address)
	}
	return fmt.Errorf("%w\nthis one was at %s; `chubby members` on another member shows where the other process is", err, m.address)
}
