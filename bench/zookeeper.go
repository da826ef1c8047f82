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
`

// zookeeperTLS is given once for clients and once for the quorum. It asks for the version and the cipher that Go chooses.
const zookeeperTLS = `%[1]s.trustStore.location=%[2]s
%[1]s.keyStore.location=%[3]s
%[1]s.clientAuth=need
%[1]s.protocol=TLSv1.3
%[1]s.ciphersuites=TLS_AES_128_GCM_SHA256
`

// zookeeperPort is the configuration of the one port for clients. Only ZooKeeper's Netty server has TLS.
func zookeeperPort(address string) string {
	host, port, _ := net.SplitHostPort(address)
	if !*tlsFlag {
		return fmt.Sprintf("clientPortAddress=%s\nclientPort=%s\n", host, port)
	}
	authority, identity := tlsFiles()
	return fmt.Sprintf("secureClientPortAddress=%s\nsecureClientPort=%s\n", host, port) +
		"serverCnxnFactory=org.apache.zookeeper.server.NettyServerCnxnFactory\nsslQuorum=true\n" +
		fmt.Sprintf(zookeeperTLS, "ssl", authority, identity) + fmt.Sprintf(zookeeperTLS, "ssl.quorum", authority, identity)
}

// zookeeperClassPath adds the parts of Netty that TLS needs, which Debian's jar does not name.
func zookeeperClassPath() string {
	path := *zookeeperJar
	for _, part := range []string{"codec", "resolver", "transport-native-unix-common"} {
		path += ":" + filepath.Join(filepath.Dir(*zookeeperJar), "netty-"+part+".jar")
	}
	return path
}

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
		c.servers = append(c.servers, c.newServer(fmt.Sprint("r", i+1)))
		c.servers[i].peer = reach
	}
	for i, s := range c.servers {
		listen, reach := c.port()
		peers := others
		peers[i] = own[i]
		config := fmt.Sprintf("%s%sdataDir=%s\n%s", zookeeperConfig, zookeeperPort(listen), s.dir, strings.Join(peers[:], ""))
		must(os.Mkdir(s.dir, 0o700))
		must(os.WriteFile(filepath.Join(s.dir, "myid"), fmt.Append(nil, i+1), 0o600))
		must(os.WriteFile(s.dir+".cfg", []byte(config), 0o600))
		s.address, s.local = reach, reach
		s.args = []string{
			"java", "-Xmx1000m", // as zkServer.sh
			"-XX:+PerfDisableSharedMem", // or a killed JVM leaves a file behind
			"-cp", zookeeperClassPath(), "org.apache.zookeeper.server.quorum.QuorumPeerMain", s.dir + ".cfg",
		}
		c.launch(s)
	}
}

func (zookeeperSystem) leader(c *cluster) (leader *server) {
	for _, s := range c.servers {
		link, err := dialRival("tcp", s.address, time.Second)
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
	session, _, err := zk.Connect([]string{address}, sessionLease, zk.WithDialer(dialRival),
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
