//go:build linux

package main

import (
	"bytes"
	"encoding/binary"
	"io"
	"net"
	"os"
	"runtime"
	"slices"
	"sync"

	"golang.org/x/sys/unix"

	"chubby/internal/quick"
)

// floorLeader does the least that a replicated store must. It answers a read from memory. It forwards a change to both
// followers without waiting for earlier ones, and answers when the first has synced it. A real leader would also sync,
// but could do so meanwhile. There is no TLS, protobuf, session, election or recovery.
type floorLeader struct {
	mu      sync.Mutex // guards all below, and sending to clients
	files   map[string][]byte
	queues  map[string][]*floorConn // for each lock, its holder and then its waiters
	logged  uint64                  // bytes of changes so far
	unsent  []byte
	pending []floorChange // not yet synced, oldest first

	hasUnsent chan struct{}
}

type floorChange struct {
	from    *floorConn
	request []byte
	end     uint64 // in the log
}

func serveFloorLeader(address string, followers []string) {
	runtime.GOMAXPROCS(1) // waking a second thread costs more than any of this work
	l := &floorLeader{files: map[string][]byte{}, queues: map[string][]*floorConn{}, hasUnsent: make(chan struct{}, 1)}
	var links []io.Writer
	for _, follower := range followers {
		link := quick.Conn(get(net.Dial("tcp", follower)))
		links = append(links, link)
		go l.commit(link)
	}
	go l.forward(io.MultiWriter(links...))
	for listener := get(net.Listen("tcp", address)); ; {
		go l.serve(newFloorConn(get(listener.Accept())))
	}
}

func splitRequest(request []byte) (op byte, path, data []byte) {
	path, data, _ = bytes.Cut(request[1:], []byte(" "))
	return request[0], path, data
}

// serve ends with the connection, and then gives up the lock that the client last asked for, unless it has done so.
func (l *floorLeader) serve(c *floorConn) {
	defer c.close()
	var locked []byte
	for request, err := c.receive(); err == nil; request, err = c.receive() {
		switch op, path, _ := splitRequest(request); op {
		case opRead:
			l.mu.Lock()
			_ = c.send(l.files[string(path)]) // the next receive notices a failure
			l.mu.Unlock()
			continue
		case opLock:
			locked = path
		case opUnlock:
			locked = nil
		}
		l.propose(c, request)
	}
	if locked != nil {
		l.propose(c, floorRequest(opUnlock, string(locked), nil))
	}
}

func (l *floorLeader) propose(from *floorConn, request []byte) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.logged += uint64(len(request))
	l.unsent, l.pending = append(l.unsent, request...), append(l.pending, floorChange{from, request, l.logged})
	select {
	case l.hasUnsent <- struct{}{}:
	default:
	}
}

func (l *floorLeader) forward(followers io.Writer) {
	var batch []byte
	for range l.hasUnsent {
		runtime.Gosched() // so that the requests that have already come share a batch
		l.mu.Lock()
		batch, l.unsent = l.unsent, batch[:0]
		l.mu.Unlock()
		if len(batch) > 0 {
			get(followers.Write(batch))
		}
	}
}

// commit applies the changes that one follower reports as synced, unless the other was sooner.
func (l *floorLeader) commit(follower io.Reader) {
	for synced := make([]byte, 8); ; {
		if _, err := io.ReadFull(follower, synced); err != nil {
			return // the cluster is being stopped
		}
		l.mu.Lock()
		for ; len(l.pending) > 0 && l.pending[0].end <= binary.BigEndian.Uint64(synced); l.pending = l.pending[1:] {
			l.applyLocked(l.pending[0])
		}
		l.mu.Unlock()
	}
}

// applyLocked lets an unlock also grant the lock to the next waiter, so a hand-over waits for one change.
func (l *floorLeader) applyLocked(change floorChange) {
	op, name, data := splitRequest(change.request)
	path := string(name)
	switch queue := l.queues[path]; op {
	case opWrite:
		l.files[path] = data
	case opLock:
		if l.queues[path] = append(queue, change.from); len(queue) > 0 {
			return
		}
	case opUnlock:
		if queue[0] == change.from && len(queue) > 1 {
			_ = queue[1].send(nil)
		}
		l.queues[path] = slices.DeleteFunc(queue, func(c *floorConn) bool { return c == change.from })
	}
	_ = change.from.send(nil)
}

// serveFloorFollower syncs whatever has come, and reports how many bytes that makes so far. Its syncs are the cheapest
// there are: of whole blocks, written past the page cache and over a file that is already on the disk.
func serveFloorFollower(address, path string) {
	const blockBytes, batchBytes, fileBytes = 4 << 10, 256 << 10, 4 << 20
	runtime.GOMAXPROCS(1)
	file := get(os.Create(path))
	get(file.Write(make([]byte, fileBytes)))
	must(file.Sync())
	_, _ = unix.FcntlInt(file.Fd(), unix.F_SETFL, unix.O_DIRECT)                                               // not every file system has it
	batch := get(unix.Mmap(-1, 0, batchBytes, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_ANON|unix.MAP_PRIVATE)) // aligned
	var synced, offset uint64
	for listener := get(net.Listen("tcp", address)); ; {
		leader := quick.Conn(get(listener.Accept()))
		for n, err := leader.Read(batch); err == nil; n, err = leader.Read(batch) {
			blocks := batch[:(n+blockBytes-1)/blockBytes*blockBytes]
			get(file.WriteAt(blocks, int64(offset)))
			must(unix.Fdatasync(int(file.Fd())))
			synced, offset = synced+uint64(n), (offset+uint64(len(blocks)))%(fileBytes-batchBytes)
			_, _ = leader.Write(binary.BigEndian.AppendUint64(nil, synced)) // the next read notices a failure
		}
		leader.Close()
	}
}
