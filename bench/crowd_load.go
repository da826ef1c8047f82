//go:build linux

package main

import (
	"bufio"
	"bytes"
	"fmt"
	"runtime"
	"runtime/debug"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"chubby/client"
)

// This file is the child process that has a share of a crowd's sessions.

const (
	versionBytes    = 8
	largeValueBytes = 64 << 10
	// loadGCPercent leaves room for a change's garbage. A real crowd has no one heap that all its sessions wait for.
	loadGCPercent = 400
)

// share says which sessions a child has.
type share struct {
	System     string
	Habit      habit
	Addresses  []string // the sessions take these in turn
	Path       string   // of the file that they follow; their locks are beside it
	First, End int
}

// edition is a version of the followed file. It has its number at both ends.
func edition(version, size int) []byte {
	return fmt.Appendf(nil, "%0*d%0*d", versionBytes, version, size-versionBytes, version)
}

func lockFolder(followed string) string { return followed + "-locks" }

// delivery counts the sessions that lack one version.
type delivery struct {
	version, size int
	lacking       atomic.Int64
	done          chan time.Duration // gets the machine's clock
}

// busySession holds a lock and follows a file.
type busySession struct {
	*share
	address, lockPath string
	awaited           *atomic.Pointer[delivery]
	counted           atomic.Pointer[delivery]

	hold   *client.Hold // Chubby's only
	lapsed atomic.Bool  // its lease has run out since the last count
}

// saw is given each value that the session gets.
func (s *busySession) saw(data []byte) {
	d := s.awaited.Load()
	if d == nil || get(strconv.Atoi(string(data[:versionBytes]))) != d.version || s.counted.Swap(d) == d {
		return
	}
	if len(data) != d.size || !bytes.HasSuffix(data, data[:versionBytes]) {
		fail("a follower of %s got version %d damaged, in %d bytes", s.System, d.version, len(data))
	}
	if d.lacking.Add(-1) == 0 {
		d.done <- readClock(unix.CLOCK_MONOTONIC)
	}
}

func readClock(id int32) time.Duration {
	var now unix.Timespec
	must(unix.ClockGettime(id, &now))
	return time.Duration(now.Nano())
}

// serve answers each order with a line that begins with the order's own word and has a number.
func (sh *share) serve(input *bufio.Scanner) {
	var awaited atomic.Pointer[delivery]
	sessions := make([]*busySession, sh.End-sh.First)
	for i := range sessions {
		n := sh.First + i
		sessions[i] = &busySession{
			share: sh, address: sh.Addresses[n%len(sh.Addresses)], lockPath: child(lockFolder(sh.Path), n), awaited: &awaited,
		}
	}
	for fmt.Println("ready"); input.Scan(); {
		var order string
		var a, b, answer int
		get(fmt.Sscan(input.Text(), &order, &a, &b))
		switch order {
		case "join": // DIALERS MULTIPLE_OF_THE_LIMIT; gives how many sessions have not joined in time
			answer = joinAll(sessions, a, time.Duration(b)*joinLimit)
			debug.SetGCPercent(loadGCPercent)
		case "collect":
			runtime.GC()
		case "expect": // VERSION SIZE
			d := &delivery{version: a, size: b, done: make(chan time.Duration, 1)}
			d.lacking.Store(int64(len(sessions)))
			awaited.Store(d)
		case "await": // gives the time at which the last session had the version, or minus the number that lack it
			select {
			case at := <-awaited.Load().done:
				answer = int(at)
			case <-time.After(deliveryLimit):
				answer = -int(max(1, awaited.Load().lacking.Load()))
			}
		case "renew":
			awaitRenewals(sessions)
		case "invalid": // gives how many holds have read invalid since it was last asked
			for _, s := range sessions {
				if s.lapsed.Swap(false) || !s.hold.Valid() {
					answer++
				}
			}
		}
		fmt.Println(order, answer)
	}
}

func joinAll(sessions []*busySession, dialers int, limit time.Duration) (late int) {
	var joined atomic.Int64
	done := make(chan struct{})
	go func() {
		defer close(done)
		spread(len(sessions), dialers, func(_, i int) {
			systems[sessions[i].System].join(sessions[i])
			joined.Add(1)
		})
	}()
	select {
	case <-done:
	case <-time.After(limit):
	}
	return len(sessions) - int(joined.Load())
}

// awaitRenewals returns once each lease has been renewed or has run out. Until then, a fault may yet cost it its hold.
func awaitRenewals(sessions []*busySession) {
	const poll = 200 * time.Millisecond
	ends := map[*busySession]time.Time{}
	for _, s := range sessions {
		ends[s] = time.Now().Add(s.hold.Remaining())
	}
	for waiting := slices.Clone(sessions); len(waiting) > 0; {
		time.Sleep(poll)
		waiting = slices.DeleteFunc(waiting, func(s *busySession) bool {
			left := s.hold.Remaining()
			return left <= 0 || left > time.Until(ends[s])+poll
		})
	}
}
