//go:build linux

package main

import (
	"context"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"time"

	etcd "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/client/v3/concurrency"
	"go.uber.org/zap"
)

type etcdSystem struct{}

func (etcdSystem) version() (string, error) { return firstLine(*etcdBinary, "--version") }

func (etcdSystem) found(c *cluster) {
	scheme, secure := "http://", []string(nil)
	if authority, identity := tlsFiles(); *tlsFlag {
		scheme = "https://"
		for _, side := range []string{"--", "--peer-"} {
			secure = append(secure, side+"client-cert-auth", side+"trusted-ca-file", authority, side+"cert-file", identity, side+"key-file", identity)
		}
	}
	var peers []string
	for i := range replicas {
		s := c.newServer(fmt.Sprint("r", i+1))
		clientListen, clientReach := c.port()
		peerListen, peerReach := c.port()
		s.address, s.local, s.peer = clientReach, clientReach, peerReach
		s.args = []string{
			*etcdBinary, "--name", s.name, "--data-dir", s.dir, "--log-level", "warn",
			"--listen-client-urls", scheme + clientListen, "--advertise-client-urls", scheme + clientReach,
			"--listen-peer-urls", scheme + peerListen, "--initial-advertise-peer-urls", scheme + peerReach,
		}
		c.servers, peers = append(c.servers, s), append(peers, s.name+"="+scheme+peerReach)
	}
	for _, s := range c.servers {
		s.args = slices.Concat(s.args, secure, []string{"--initial-cluster", strings.Join(peers, ",")})
		c.launch(s)
	}
}

func (etcdSystem) leader(c *cluster) (leader *server) {
	for _, s := range c.servers {
		ctx, cancel := context.WithTimeout(ctx, time.Second)
		client := newEtcdClient(s.address)
		view, err := client.Status(ctx, s.address)
		client.Close()
		cancel()
		if err != nil || view.Leader == 0 {
			return nil
		}
		if view.Leader == view.Header.MemberId {
			leader = s
		}
	}
	return leader
}

func newEtcdClient(addresses ...string) *etcd.Client {
	return get(etcd.New(etcd.Config{Endpoints: addresses, TLS: rivalTLS(), Logger: zap.NewNop()}))
}

func (etcdSystem) dial(address string) conn {
	return etcdConn{get(concurrency.NewSession(newEtcdClient(address), concurrency.WithTTL(int(sessionLease.Seconds()))))}
}

type etcdConn struct{ *concurrency.Session }

func (c etcdConn) lock(ctx context.Context, path string) (func() error, error) {
	mutex := concurrency.NewMutex(c.Session, path)
	return func() error { return mutex.Unlock(ctx) }, mutex.Lock(ctx)
}

func (c etcdConn) write(path string, data []byte) error {
	_, err := c.Client().Put(ctx, path, string(data))
	return err
}

func (c etcdConn) read(path string) ([]byte, error) {
	response, err := c.Client().Get(ctx, path)
	if err != nil {
		return nil, err
	}
	if len(response.Kvs) == 0 {
		return nil, fs.ErrNotExist
	}
	return response.Kvs[0].Value, nil
}

func (c etcdConn) close() {
	c.Close()
	c.Client().Close()
}
