//go:build linux

package main

import (
	"context"
	"errors"
	"io"
	"log"
	"math/rand/v2"
	"time"

	"github.com/go-zookeeper/zk"
	etcd "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/client/v3/concurrency"

	"chubby/client"
)

// This file has each system's part in a crowd: a busy session, and the writer whose changes it follows.

// retryDelay paces a call that a rival has failed, as it may while it is overloaded or has no leader.
const retryDelay = 50 * time.Millisecond

// habit is how a Chubby session keeps up with its file.
type habit string

const (
	follows habit = "follows" // with a Follower
	polls   habit = "polls"   // the same, and it reads the file through its cache every second
	watches habit = "watches" // with a watch, and a read after each event
)

// announcer writes the file that a crowd follows.
type announcer interface {
	// announce goes on through a fail-over, until the file is written or ctx ends.
	announce(ctx context.Context, path string, data []byte) error
	close()
}

// retry repeats a call until it succeeds or ctx ends.
func retry[T any](ctx context.Context, call func() (T, error)) (T, error) {
	for ; ; time.Sleep(retryDelay) {
		if result, err := call(); err == nil || ctx.Err() != nil {
			return result, err
		}
	}
}

func (chubbySystem) join(s *busySession) {
	session := get(client.Connect(ctx, client.Options{Cell: s.address, Timeout: patience, OnState: func(state client.State) {
		if state != client.Safe {
			s.lapsed.Store(true)
		}
	}}))
	s.hold = get(session.Lock(ctx, s.lockPath, client.LockOptions{}))
	// A session that has ended leaves these loops. It then counts as invalid, and as not reached by later changes.
	read := func() bool {
		data, _, err := session.Read(ctx, s.Path)
		if session.Err() != nil {
			return false
		}
		must(err)
		s.saw(data)
		return true
	}
	if s.Habit == watches {
		watch := get(session.Watch(ctx, s.Path, false))
		read()
		go func() {
			for {
				if _, err := watch.Next(ctx); err != nil || !read() {
					return
				}
			}
		}()
		return
	}
	follower := get(session.Follow(ctx, s.Path))
	go func() {
		for file, err := follower.Next(ctx); err == nil; file, err = follower.Next(ctx) {
			s.saw(file.Data)
		}
	}()
	if s.Habit == polls {
		go func() {
			time.Sleep(rand.N(time.Second))
			for tick := time.Tick(time.Second); read(); {
				<-tick
			}
		}()
	}
}

func (chubbySystem) announcer(s *server) announcer { return dialChubby(s.local, true) }

func (c chubbyConn) announce(ctx context.Context, path string, data []byte) error {
	_, err := c.Write(ctx, path, data, client.WriteOptions{})
	return err
}

// join has a connection to each replica, since that is what etcd's client makes of three addresses.
func (etcdSystem) join(s *busySession) {
	c := newEtcdClient(list(s.address)...)
	get(retry(ctx, func() (any, error) {
		session, err := concurrency.NewSession(c, concurrency.WithTTL(int(sessionLease.Seconds())))
		if err != nil {
			return nil, err
		}
		if err = concurrency.NewMutex(session, s.lockPath).Lock(ctx); err != nil {
			session.Orphan()
		}
		return nil, err
	}))
	watch := c.Watch(ctx, s.Path, etcd.WithCreatedNotify())
	<-watch
	go func() {
		for response := range watch {
			for _, event := range response.Events {
				s.saw(event.Kv.Value)
			}
		}
	}()
}

type etcdAnnouncer struct{ *etcd.Client }

func (etcdSystem) announcer(s *server) announcer { return etcdAnnouncer{newEtcdClient(s.address)} }

// announce does not wait for one attempt before the next, since etcd drops a request without a word while it
// has no leader. Later versions sort higher, so only one attempt changes the key.
func (a etcdAnnouncer) announce(ctx context.Context, path string, data []byte) error {
	ctx, written := context.WithCancelCause(ctx)
	errWritten := errors.New("written")
	defer written(nil)
	for {
		go func() {
			isWritten := etcd.Compare(etcd.Value(path), ">", string(data[:versionBytes]))
			if _, err := a.Txn(ctx).If(isWritten).Else(etcd.OpPut(path, string(data))).Commit(); err == nil {
				written(errWritten)
			}
		}()
		select {
		case <-time.After(2 * retryDelay):
		case <-ctx.Done():
			if errors.Is(context.Cause(ctx), errWritten) {
				return nil
			}
			return ctx.Err()
		}
	}
}

func (a etcdAnnouncer) close() { a.Close() }

// join keeps the client's own pause between rounds of dialling, without which a crowd would starve an election.
// It shrinks the buffers, of which each session would have 3 MiB.
func (zookeeperSystem) join(s *busySession) {
	c, _, err := zk.Connect(list(s.address), sessionLease, zk.WithLogger(log.New(io.Discard, "", 0)), zk.WithLogInfo(false),
		zk.WithMaxBufferSize(largeValueBytes+1024), zk.WithMaxConnBufferSize(1024))
	must(err)
	get(retry(ctx, func() (any, error) {
		if _, err := c.Create(s.lockPath, nil, zk.FlagEphemeral, openACL); !errors.Is(err, zk.ErrNodeExists) {
			return nil, err
		}
		return nil, nil
	}))
	read := func() (<-chan zk.Event, error) {
		data, _, changed, err := c.GetW(s.Path)
		if err == nil {
			s.saw(data)
		}
		return changed, err
	}
	changed := get(retry(ctx, read))
	go func() {
		for {
			<-changed
			changed = get(retry(ctx, read))
		}
	}()
}

func (zookeeperSystem) announcer(s *server) announcer { return dialZookeeper(s.address) }

func (c zookeeperConn) announce(ctx context.Context, path string, data []byte) error {
	_, err := retry(ctx, func() (any, error) { return nil, c.write(path, data) })
	return err
}
