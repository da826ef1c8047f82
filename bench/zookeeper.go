//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"os"
	"path"
	"path/filepath"
	"strings"
	"time"

	"github.com/go-zookeeper/zk"
)

// The timers are those of ZooKeeper's sample configuration. The backlog is that of the servers in Go, in place of 50.
const zookeeperConfig = `tickTime=2000
initLimit=10
syncLimit=5
maxClientCnxns=0
clientPortListenBacklog=4096
admin.enableServer=false
clientPortAddress=127.0.0.1
`

var openACL = zk.WorldACL(zk.PermAll)

type zookeeperSystem struct{}

func (zookeeperSystem) version() (string, error) {
	return firstLine("java", "-cp", *zookeeperJar, "org.apache.zookeeper.version.VersionInfoMain")
}

func (zookeeperSystem) found(c *cluster) {
	var own, others [replicas]string // how a server is listed in its own configuration, and in the others'
	for i := range replicas {
		listen, reach := c.port()
		_, election, _ := net.SplitHostPort(freeAddress())
		own[i] = fmt.Sprintf("server.%d=%s:%s\n", i+1, listen, election)
		others[i] = fmt.Sprintf("server.%d=%s:%s\n", i+1, reach, election)
	}
	for i := range replicas {
		s := c.newServer(fmt.Sprint("r", i+1))
		listen, reach := c.port()
		_, port, _ := net.SplitHostPort(listen)
		peers := others
		peers[i] = own[i]
		config := fmt.Sprintf("%sclientPort=%s\ndataDir=%s\n%s", zookeeperConfig, port, s.dir, strings.Join(peers[:], ""))
		must(os.Mkdir(s.dir, 0o700))
		must(os.WriteFile(filepath.Join(s.dir, "myid"), fmt.Append(nil, i+1), 0o600))
		must(os.WriteFile(s.dir+".cfg", []byte(config), 0o600))
		s.address, s.local = reach, reach
		s.args = []string{
			"java", "-Xmx1000m", // as zkServer.sh
			"-XX:+PerfDisableSharedMem", // or a killed JVM leaves a file behind
			"-cp", *zookeeperJar, "org.apache.zookeeper.server.quorum.QuorumPeerMain", s.dir + ".cfg",
		}
		c.servers = append(c.servers, s)
		c.launch(s)
	}
}

func (zookeeperSystem) leader(c *cluster) (leader *server) {
	for _, s := range c.servers {
		link, err := net.Dial("tcp", s.address)
		if err != nil {
			return nil
		}
		_ = link.SetDeadline(time.Now().Add(time.Second))
		_, _ = io.WriteString(link, "srvr")
		answer, _ := io.ReadAll(link)
		link.Close()
		if strings.Contains(string(answer), "Mode: leader") {
			leader = s
		} else if !strings.Contains(string(answer), "Mode: follower") {
			return nil
		}
	}
	return leader
}

// eagerHost reconnects every 10 ms. The client's own pause of a second would count against ZooKeeper's fail-over.
type eagerHost struct {
	address string
	tried   bool
}

func (*eagerHost) Init([]string) error { return nil }
func (*eagerHost) Len() int            { return 1 }
func (*eagerHost) Connected()          {}

func (h *eagerHost) Next() (address string, pause bool) {
	if h.tried {
		time.Sleep(10 * time.Millisecond)
	}
	h.tried = true
	return h.address, false
}

func (zookeeperSystem) dial(address string) conn { return dialZookeeper(address) }

func dialZookeeper(address string) zookeeperConn {
	session, _, err := zk.Connect([]string{address}, sessionLease,
		zk.WithHostProvider(&eagerHost{address: address}), zk.WithLogger(log.New(io.Discard, "", 0)))
	must(err)
	eventually("a ZooKeeper session", func() bool { return session.State() == zk.StateHasSession })
	return zookeeperConn{session}
}

type zookeeperConn struct{ *zk.Conn }

func (c zookeeperConn) lock(_ context.Context, name string) (func() error, error) {
	lock := zk.NewLock(c.Conn, name, openACL)
	return lock.Unlock, lock.Lock()
}

func (c zookeeperConn) write(name string, data []byte) error {
	_, err := c.Set(name, data, -1)
	if errors.Is(err, zk.ErrNoNode) {
		return c.create(name, data)
	}
	return err
}

func (c zookeeperConn) create(name string, data []byte) error {
	_, err := c.Create(name, data, 0, openACL)
	if errors.Is(err, zk.ErrNoNode) {
		if err = c.create(path.Dir(name), nil); err == nil || errors.Is(err, zk.ErrNodeExists) {
			return c.create(name, data)
		}
	}
	return err
}

func (c zookeeperConn) read(name string) ([]byte, error) {
	data, _, err := c.Get(name)
	return data, err
}

func (c zookeeperConn) close() { c.Close() }
