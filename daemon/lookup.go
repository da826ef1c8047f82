package daemon

import (
	"context"
	"errors"
	"net"
	"slices"
	"sync"
	"time"

	"chubby/internal/local"
	"chubby/internal/resolve"
)

const (
	// startPatience is how long a start waits for a name service whose answer it can do without for now.
	startPatience   = time.Second
	prepareInterval = 10 * time.Second
)

// openAfter opens something that needs an answer from DNS or the user directory first. It returns
// the error of a prompt answer. After a slow one the member goes on starting, and an error fails it.
// What it returns closes the thing earlier than the member's stop would.
func (m *member) openAfter(lookUp func(context.Context) (string, error), open func(answer string) (shut func(), err error)) (stop func(), err error) {
	ctx, cancel := context.WithCancel(m.ctx)
	var opening sync.WaitGroup
	shut := func() {}
	stop = sync.OnceFunc(func() { cancel(); opening.Wait(); shut() })
	m.onStop(stop)

	answered, result := make(chan struct{}), make(chan error, 1)
	opening.Go(func() {
		answer, err := lookUp(ctx)
		close(answered)
		if err == nil {
			var opened func()
			if opened, err = open(answer); err == nil {
				shut = opened
			}
		}
		result <- err
	})
	select {
	case <-answered:
		return stop, <-result
	case <-time.After(startPatience):
	}
	opening.Go(func() {
		if err := <-result; err != nil && ctx.Err() == nil {
			m.fail(err)
		}
	})
	return stop, nil
}

// awaitSocketGroup asks the user directory until that answers.
func (m *member) awaitSocketGroup(ctx context.Context) (string, error) {
	for complain := true; ; complain = false {
		group, err := local.LookUpGroup(ctx, string(m.settings.SocketGroup))
		if !errors.Is(err, local.ErrDirectory) || ctx.Err() != nil {
			return group, err
		}
		if complain {
			m.log.Warn("cannot look up the socket's group, and keeps trying; until then there is no socket", "error", err)
		}
		sleep(ctx, startPatience)
	}
}

// awaitListenAddress replaces the name in an address to listen on, however long that takes.
func (m *member) awaitListenAddress(ctx context.Context, address, consequence string) (string, error) {
	if host, _ := Address(address).split(); host == "" {
		return address, nil
	}
	resolved, err := resolve.Await(ctx, address, m.log, consequence)
	return resolved.String(), err
}

// awaitAdvertised returns the address that others are told. It waits for DNS only if the member listens
// on every interface of a host with several networks, and knows the others by name alone.
func (m *member) awaitAdvertised(ctx context.Context, port net.Addr, seeds []string) (string, error) {
	settings := m.settings.bound(port)
	if host, _ := settings.Listen.split(); settings.Advertise != "" || !isWildcard(host) {
		return settings.advertised(nil)
	}
	for complain := true; ; complain = false {
		peers, unresolved := m.resolvePeers(ctx, seeds)
		address, err := settings.advertised(peers)
		if err == nil || unresolved == nil {
			return address, err
		}
		if complain {
			m.log.Warn("cannot resolve another member's name, which would show the network to use, and keeps trying; --advertise does without it", "error", unresolved)
		}
		if !sleep(ctx, startPatience) {
			return "", ctx.Err()
		}
	}
}

// resolvePeers returns the addresses of the seeds and landmarks that resolve promptly, and the error of one that does not.
func (m *member) resolvePeers(ctx context.Context, seeds []string) (peers []string, unresolved error) {
	ctx, cancel := context.WithTimeout(ctx, startPatience)
	defer cancel()
	for _, peer := range slices.Concat(seeds, m.landmarks(ctx)) {
		resolved, err := resolve.Address(ctx, peer)
		if err != nil {
			unresolved = err
		}
		for _, address := range resolved {
			peers = append(peers, address.String())
		}
	}
	return peers, unresolved
}

// prepareReplicaNames has each replica's name looked up before it is needed. Two followers may
// never dial each other until the master is gone.
func (m *member) prepareReplicaNames() {
	for m.ctx.Err() == nil {
		changed := m.gossip.Changed()
		for _, replica := range m.otherReplicas() {
			resolve.Prepare(replica.Address)
		}
		select {
		case <-changed:
		case <-time.After(prepareInterval):
		case <-m.ctx.Done():
		}
	}
}
