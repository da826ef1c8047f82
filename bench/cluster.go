//go:build linux

package main

import (
	"context"
	"fmt"
	"log"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"time"
)

const (
	replicas     = 3
	sessionLease = 12 * time.Second
	dialers      = 32 // sessions being opened or closed at once
)

var (
	ctx     = context.Background()
	systems = map[string]system{"chubby": chubbySystem{}, "etcd": etcdSystem{}, "zookeeper": zookeeperSystem{}}
)

// service is what a cluster runs: a system, or the floor.
type service interface {
	// version gives an error if the service is not installed.
	version() (string, error)
	// found starts the replicas of a new cluster.
	found(c *cluster)
	// leader returns nil unless every replica is serving.
	leader(c *cluster) *server
	// dial opens one connection, with a session of its own.
	dial(address string) conn
}

// system is one of the services compared.
type system interface {
	service
	// join returns once a session of a crowd holds its lock and follows its file.
	join(s *busySession)
	// announcer returns a writer that stays with one replica.
	announcer(s *server) announcer
}

// conn is a session through a system's usual Go client.
type conn interface {
	lock(ctx context.Context, path string) (unlock func() error, err error)
	write(path string, data []byte) error
	read(path string) ([]byte, error)
	close()
}

// setup is what a suite changes about a cluster.
type setup struct {
	slowDisk  *slowDisk
	linkDelay time.Duration
	metrics   bool // Chubby serves them
}

type cluster struct {
	service
	setup
	name, dir string
	servers   []*server
	agents    []*server
	cleanups  []func()
	hasPool   bool // see fillPool
}

type server struct {
	*process
	name, dir string
	args      []string
	address   string // for clients; one of Chubby learns the others from it
	local     string // for programs on its host
	peer      string // a rival's, for the other replicas
	metrics   string
}

// selectedSystems returns those named by -systems, or else those installed.
func selectedSystems() (names []string) {
	if *systemsFlag != "" {
		return list(*systemsFlag)
	}
	for _, name := range []string{"chubby", "etcd", "zookeeper"} {
		if _, err := systems[name].version(); err != nil && name != "chubby" {
			log.Printf("leaving out %s (%v); `make bench-rivals` gets it", name, err)
		} else {
			names = append(names, name)
		}
	}
	return names
}

func serviceNamed(name string) service {
	if name == floor {
		return floorService{}
	}
	return systems[name]
}

func startCluster(name string, s setup) *cluster {
	c := &cluster{service: serviceNamed(name), setup: s, name: name, dir: get(os.MkdirTemp(scratch, name))}
	version, err := c.version()
	check(err == nil, "cannot run %s (%v): see `make` and `make bench-rivals`", name, err)
	results.setVersion(name, version)
	c.found(c)
	c.master()
	if *tlsFlag && name != "chubby" && name != floor {
		checkMutualTLS(c)
	}
	return c
}

func (c *cluster) newServer(name string) *server {
	return &server{name: name, dir: filepath.Join(c.dir, name)}
}

// launch starts a server, or starts it again.
func (c *cluster) launch(s *server) {
	output := get(os.OpenFile(s.dir+".log", os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600))
	defer output.Close()
	cmd := exec.Command(s.args[0], s.args[1:]...)
	cmd.Stdout, cmd.Stderr = output, output
	if c.slowDisk != nil {
		s.process = c.slowDisk.start(cmd)
	} else {
		s.process = start(cmd)
	}
}

func (c *cluster) stop() {
	for _, s := range slices.Concat(c.agents, c.servers) {
		s.kill()
	}
	for _, cleanup := range c.cleanups {
		cleanup()
	}
	must(os.RemoveAll(c.dir))
}

// master waits until every replica is serving.
func (c *cluster) master() (leader *server) {
	eventually("every replica of "+c.name, func() bool {
		for _, s := range c.servers {
			select {
			case <-s.done:
				fail("%s %s has ended: %v", c.name, s.name, s.err)
			default:
			}
		}
		leader = c.leader(c)
		return leader != nil
	})
	return leader
}

func (c *cluster) follower() *server {
	return c.servers[(slices.Index(c.servers, c.master())+1)%replicas]
}

func (c *cluster) followers() []*server {
	master := c.master()
	return slices.DeleteFunc(slices.Clone(c.servers), func(s *server) bool { return s == master })
}

// everyAddress is for a client that knows all the replicas.
func (c *cluster) everyAddress() string {
	var addresses []string
	for _, s := range c.servers {
		addresses = append(addresses, s.address)
	}
	return strings.Join(addresses, ",")
}

// connect opens n sessions with the leader. Chubby's may later send those that are idle to other replicas.
func (c *cluster) connect(n int) []conn {
	address := c.master().address
	conns := make([]conn, n)
	spread(n, dialers, func(_, i int) { conns[i] = c.dial(address) })
	return conns
}

func closeAll(conns []conn) { spread(len(conns), dialers, func(_, i int) { conns[i].close() }) }

// port returns a loopback address to listen on, and the one by which others reach it.
func (c *cluster) port() (listen, reach string) {
	listen = freeAddress()
	if c.linkDelay == 0 {
		return listen, listen
	}
	reach = freeAddress()
	c.cleanups = append(c.cleanups, slowLink(reach, listen, c.linkDelay))
	return listen, reach
}

var lastPort = 10000 + rand.IntN(10000)

// freeAddress stays below the ports of outgoing connections, so that a server can restart on it.
func freeAddress() string {
	for range 1000 {
		lastPort++
		address := fmt.Sprint("127.0.0.1:", lastPort)
		if listener, err := net.Listen("tcp", address); err == nil {
			listener.Close()
			return address
		}
	}
	fail("found no free port on loopback")
	return ""
}

var lastPath atomic.Int64

// freshPath returns a path that no earlier round has used.
func freshPath() string { return fmt.Sprint("/bench/", lastPath.Add(1)) }

func child(dir string, i int) string { return fmt.Sprint(dir, "/", i) }
