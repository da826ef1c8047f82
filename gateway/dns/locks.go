package dns

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"chubby/client"
	"chubby/internal/clock"
	"chubby/internal/wait"
)

// A watch tells of a new holder within a millisecond, but its silence proves nothing. The master may be frozen or
// deposed, or the member that serves this host cut off, and the session would not notice for most of its lease. A read of
// a lock does prove something, since the master answers it only after a quorum round. So each holder is named for
// holderLife from when the read that found it was sent, and is read again well before that is over.
//
// That bounds how stale a holder can be, and no copy can do better. Writes wait for the leases of those who cache a file,
// but a release or a grant waits for no reader, so any answer that needs no call to the cell can be overtaken by one.

const (
	holderLife      = time.Second
	confirmInterval = holderLife / 4
	// doubtLife is the most that is left to the holders of a shared lock once the watch has said that it has changed. It is
	// enough to read the lock, so that they stay in DNS while others come and go. An exclusive holder is left nothing.
	doubtLife = 50 * time.Millisecond
	// listInterval finds the locks that a change of a rule has made readable, which may give no event.
	listInterval = 30 * time.Second

	parallelReads = 32
	// locksPerRead is about how many locks of a listing cost as much as reading one by itself.
	locksPerRead = 8
	// maxNoted bounds the locks that are remembered as reported.
	maxNoted = 1024

	retryPause   = 250 * time.Millisecond
	refusedPause = 2 * time.Second
)

// lockTracker keeps the zone's locks equal to the cell's. Only it writes them, so it reads them without the mutex.
type lockTracker struct {
	zone   *zone
	client *client.Client
	report Report

	listed int             // locks in the last listing
	named  map[string]bool // the locks that have an endpoint
	noted  map[string]bool // those that have been reported as skipped
}

// holders is what a read has found: the holders of each lock, or none.
type holders map[string][]client.Request

func (t *lockTracker) run(ctx context.Context) {
	t.named, t.noted = map[string]bool{}, map[string]bool{}
	for {
		err := t.follow(ctx)
		t.doubt(slices.Collect(maps.Keys(t.named)), 0)
		pause := retryPause
		if errors.Is(err, client.ErrPermissionDenied) {
			pause = refusedPause
			t.refuse(err)
		}
		if !wait.Sleep(ctx, pause) {
			return
		}
	}
}

// refuse is how revoked credentials are noticed. To the tree's follower they look like an outage.
func (t *lockTracker) refuse(err error) {
	if z := t.zone; !z.refused {
		z.mu.Lock()
		z.refused = true
		z.mu.Unlock()
		t.report("error", fmt.Sprintf("answering SERVFAIL until the locks under %s can be read again: %v", z.root, err))
	}
}

// follow returns when the watch or a read has failed.
func (t *lockTracker) follow(ctx context.Context) error {
	s, err := t.client.Session(ctx)
	if err != nil {
		return err
	}
	w, err := s.Watch(ctx, t.zone.root, true)
	if err != nil {
		return err
	}
	defer w.Close()
	confirm, list := time.NewTicker(confirmInterval), time.NewTicker(listInterval)
	defer confirm.Stop()
	defer list.Stop()
	for err = t.readAll(ctx, s); err == nil; {
		select {
		case <-w.Ready():
			err = t.takeEvents(ctx, s, w)
		case <-confirm.C:
			err = t.read(ctx, s, slices.Collect(maps.Keys(t.named)))
		case <-list.C:
			err = t.readAll(ctx, s)
		case <-ctx.Done():
			err = ctx.Err()
		}
	}
	return err
}

func (t *lockTracker) takeEvents(ctx context.Context, s *client.Session, w *client.Watch) error {
	changed, resync := map[string]bool{}, false
	for {
		event, ok, err := w.Poll()
		if err != nil {
			return err
		} else if !ok {
			break
		}
		if resync = resync || event.Kind == client.Resync; event.Kind == client.LockChanged {
			changed[event.Path] = true
		}
	}
	if resync { // any lock may have changed
		maps.Copy(changed, t.named)
	}
	paths := slices.Collect(maps.Keys(changed))
	t.doubt(paths, clock.Now()+doubtLife)
	if resync {
		return t.readAll(ctx, s)
	}
	return t.read(ctx, s, paths)
}

// doubt stops naming the holders of some locks until they have been read again: at once, or at a time if they share.
func (t *lockTracker) doubt(paths []string, sharedUntil time.Duration) {
	if len(paths) == 0 {
		return
	}
	t.zone.mu.Lock()
	defer t.zone.mu.Unlock()
	for _, path := range paths {
		if l := t.zone.locks[path]; l != nil && l.shared {
			l.until = min(l.until, sharedUntil)
		} else if l != nil {
			l.until = 0
		}
	}
}

// read reads some locks, or lists them all if that is cheaper.
func (t *lockTracker) read(ctx context.Context, s *client.Session, paths []string) error {
	if len(paths) == 0 {
		return nil
	} else if len(paths) > 1+max(t.listed, len(t.zone.locks))/locksPerRead {
		return t.readAll(ctx, s)
	}
	sent, found := clock.Now(), holders{}
	if err := found.read(ctx, s, paths); err != nil {
		return err
	}
	t.apply(found, sent)
	return nil
}

func (t *lockTracker) readAll(ctx context.Context, s *client.Session) error {
	sent, found := clock.Now(), make(holders, len(t.zone.locks))
	locks, err := s.Locks(ctx, t.zone.root)
	if err != nil {
		return err
	}
	for path := range t.zone.locks {
		found[path] = nil
	}
	var crowded []string // a listing has only the first few holders
	for _, l := range locks {
		if found[l.Path] = l.Holders; l.HolderCount > len(l.Holders) {
			crowded = append(crowded, l.Path)
		}
	}
	if err := found.read(ctx, s, crowded); err != nil {
		return err
	}
	t.listed = len(locks)
	t.apply(found, sent)
	return nil
}

// read fills in some locks. One that the principal may not read has no holders.
func (found holders) read(ctx context.Context, s *client.Session, paths []string) error {
	lists := make([][]client.Request, len(paths))
	reads, ctx := errgroup.WithContext(ctx)
	reads.SetLimit(parallelReads)
	for i, path := range paths {
		reads.Go(func() error {
			list, err := s.Holders(ctx, path)
			if err == nil {
				lists[i] = list
			} else if !errors.Is(err, client.ErrPermissionDenied) {
				return err
			}
			return nil
		})
	}
	err := reads.Wait()
	for i, path := range paths {
		found[path] = lists[i]
	}
	return err
}

// apply enters what reads have found that were sent at or after a time. The first call is with a listing.
func (t *lockTracker) apply(found holders, sent time.Duration) {
	held := make(map[string][]endpoint, len(found))
	for path, requests := range found {
		if endpoints, stands := t.endpointsOf(path, requests); stands {
			held[path] = endpoints
		}
	}
	z := t.zone
	z.mu.Lock()
	defer z.mu.Unlock()
	z.hasLocks, z.refused = true, false
	for path := range found {
		endpoints, stands := held[path]
		if stands {
			z.setLock(path, endpoints, found[path][0].Shared, sent+holderLife)
		} else {
			z.removeLock(path)
		}
		if len(endpoints) > 0 && z.locks[path] != nil {
			t.named[path] = true
		} else {
			delete(t.named, path)
		}
		if len(endpoints) > 0 && z.locks[path] == nil {
			t.skip(path, "skipping the holders of %s: DNS cannot carry its name")
		}
	}
}

// endpointsOf leaves out a holder that an administrator has forced out, which keeps its place for a while.
func (t *lockTracker) endpointsOf(path string, requests []client.Request) (endpoints []endpoint, stands bool) {
	for _, r := range requests {
		if r.Broken {
			continue
		}
		stands = true
		if e, ok := parseEndpoint(r.Note); ok {
			endpoints = append(endpoints, e)
		} else if len(r.Note) > 0 {
			t.skip(path, "skipping a holder of %s: its note is not HOST[:PORT]")
		}
	}
	return endpoints, stands
}

// skip reports a lock once. The message has a %s for its path.
func (t *lockTracker) skip(path, message string) {
	if !t.noted[path] && len(t.noted) < maxNoted {
		t.noted[path] = true
		t.report("skipped", fmt.Sprintf(message, path))
	}
}
