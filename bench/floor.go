//go:build linux

package main

import (
	"bufio"
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"net"

	"chubby/internal/quick"
)

// floor names the bare servers of floor_servers.go. They take turns with the systems, under the same loads and
// delays, to show what this machine charges for the sockets and the syncs alone. They are nobody's rival.
const floor = "floor"

// A request is one of these bytes, a path, a space and any data. An answer is only data.
const (
	opRead byte = iota
	opWrite
	opLock
	opUnlock
)

type floorService struct{}

func (floorService) version() (string, error) { return "this benchmark's", nil }

// found starts the leader last, since it dials the followers.
func (floorService) found(c *cluster) {
	var followers []string
	for i := range replicas {
		s := c.newServer(fmt.Sprint("r", i+1))
		listen, reach := c.port()
		if s.address = reach; i < replicas-1 {
			s.args, followers = []string{self, "child", "floor-follower", listen, s.dir}, append(followers, reach)
		} else {
			s.args = append([]string{self, "child", "floor-leader", listen}, followers...)
		}
		c.servers = append(c.servers, s)
		c.launch(s)
		eventually("a bare server", func() bool {
			probe, err := net.Dial("tcp", listen)
			return err == nil && probe.Close() == nil
		})
	}
	for _, s := range c.servers {
		s.local = c.leader(c).address // a follower serves no client
	}
}

func (floorService) leader(c *cluster) *server { return c.servers[replicas-1] }

func (floorService) dial(address string) conn { return newFloorConn(get(net.Dial("tcp", address))) }

// floorConn is either end of a client's connection. Each message has two bytes of length before it.
type floorConn struct {
	net.Conn
	in  *bufio.Reader
	out []byte
}

func newFloorConn(c net.Conn) *floorConn {
	c = quick.Conn(c)
	return &floorConn{Conn: c, in: bufio.NewReader(c)}
}

func (c *floorConn) send(message []byte) error {
	c.out = append(binary.BigEndian.AppendUint16(c.out[:0], uint16(len(message))), message...)
	_, err := c.Write(c.out)
	return err
}

func (c *floorConn) receive() ([]byte, error) {
	length, err := c.in.Peek(2)
	if err != nil {
		return nil, err
	}
	message := make([]byte, 2+int(binary.BigEndian.Uint16(length)))
	_, err = io.ReadFull(c.in, message)
	return message[2:], err
}

func floorRequest(op byte, path string, data []byte) []byte {
	return append(append(append(append(make([]byte, 0, 2+len(path)+len(data)), op), path...), ' '), data...)
}

func (c *floorConn) call(op byte, path string, data []byte) ([]byte, error) {
	if err := c.send(floorRequest(op, path, data)); err != nil {
		return nil, err
	}
	return c.receive()
}

func (c *floorConn) change(op byte, path string, data []byte) error {
	_, err := c.call(op, path, data)
	return err
}

func (c *floorConn) lock(_ context.Context, path string) (func() error, error) {
	return func() error { return c.change(opUnlock, path, nil) }, c.change(opLock, path, nil)
}

func (c *floorConn) write(path string, data []byte) error { return c.change(opWrite, path, data) }
func (c *floorConn) read(path string) ([]byte, error)     { return c.call(opRead, path, nil) }
func (c *floorConn) close()                               { c.Close() }
