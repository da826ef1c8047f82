//go:build linux

package main

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"chubby/client"
	"chubby/internal/local"
	"chubby/internal/wire"
)

type chubbySystem struct{}

func (chubbySystem) version() (string, error) { return firstLine(*chubbyBinary, "version") }

func firstLine(args ...string) (string, error) {
	output, err := exec.Command(args[0], args[1:]...).Output()
	line, _, _ := strings.Cut(string(output), "\n")
	return line, err
}

// found leaves the cell's credentials in the environment, for this process and its children.
func (chubbySystem) found(c *cluster) {
	must(os.Unsetenv("CHUBBY_CREDENTIALS"))
	first := c.addMember("r1", "init")
	c.servers = []*server{first}
	eventually("the first replica", func() bool { return status(first).GetQuorum() })
	for i := 2; i <= replicas; i++ {
		c.servers = append(c.servers, c.addMember(fmt.Sprint("r", i), "join", c.invite("replica")))
	}
	credentials := filepath.Join(c.dir, "credentials")
	run(nil, *chubbyBinary, "--cell", c.master().local, "credentials", "issue", "bench", "--admin", "-o", credentials)
	must(os.Setenv("CHUBBY_CREDENTIALS", credentials))
}

func (c *cluster) invite(role string) string {
	return strings.TrimSpace(run(nil, *chubbyBinary, "--cell", c.servers[0].local, "invite", role))
}

func (c *cluster) addMember(name string, command ...string) *server {
	s := c.prepareMember(name, command...)
	c.launch(s)
	return s
}

// prepareMember makes a member's folder with init or join.
func (c *cluster) prepareMember(name string, command ...string) *server {
	s := c.newServer(name)
	listen, reach := c.port()
	s.address, s.local = reach, local.DataAddress(s.dir)
	s.args = []string{*chubbyBinary, "serve", "--data", s.dir}
	if c.metrics {
		s.metrics = freeAddress()
		s.args = append(s.args, "--metrics", s.metrics)
	}
	run(nil, slices.Concat([]string{*chubbyBinary}, command,
		[]string{"--data", s.dir, "--name", name, "--listen", listen, "--advertise", reach})...)
	return s
}

// awaitDrift returns once a master has stopped sending its idle clients on the network to the other replicas.
func awaitDrift(master *server) {
	const (
		fewDescriptors = 100
		lull           = 3 * time.Second // outlasts the pause before a master begins
	)
	for fewest, since := master.descriptors(), time.Now(); fewest > fewDescriptors && time.Since(since) < lull; {
		time.Sleep(lull / 10)
		if now := master.descriptors(); now < fewest {
			fewest, since = now, time.Now()
		}
	}
}

func (chubbySystem) leader(c *cluster) (leader *server) {
	for _, s := range c.servers {
		view := status(s)
		if !view.GetQuorum() {
			return nil
		}
		ready := slices.DeleteFunc(view.Members, func(m *wire.MemberStatus) bool { return m.Role != "voter" || !m.Alive })
		if view.Master == s.name && len(ready) == replicas {
			leader = s
		}
	}
	return leader
}

// status returns nil if the member does not answer.
func status(s *server) *client.CellStatus {
	probe, err := local.Dial(ctx, s.local) // Status would wait for a member that is starting
	if err != nil {
		return nil
	}
	probe.Close()
	view, _ := client.Status(ctx, client.Options{Cell: s.local, Timeout: time.Second})
	return view
}

// metric returns -1 if the member does not serve it yet.
func (s *server) metric(name string) float64 {
	value := -1.0
	if response, err := http.Get("http://" + s.metrics + "/metrics"); err == nil {
		defer response.Body.Close()
		page, _ := io.ReadAll(response.Body)
		_, rest, _ := strings.Cut(string(page), "\nchubby_"+name+" ")
		_, _ = fmt.Sscan(rest, &value)
	}
	return value
}

func (chubbySystem) dial(address string) conn { return dialChubby(address, true) }

type chubbyConn struct{ *client.Session }

func dialChubby(address string, cache bool) chubbyConn {
	return chubbyConn{get(client.Connect(ctx, client.Options{Cell: address, NoCache: !cache, Timeout: patience}))}
}

func (c chubbyConn) lock(ctx context.Context, path string) (func() error, error) {
	hold, err := c.Lock(ctx, path, client.LockOptions{})
	return func() error { return hold.Release(ctx) }, err
}

func (c chubbyConn) write(path string, data []byte) error {
	_, err := c.Write(ctx, path, data, client.WriteOptions{})
	return err
}

func (c chubbyConn) read(path string) ([]byte, error) {
	data, _, err := c.Read(ctx, path)
	return data, err
}

func (c chubbyConn) close() { c.Close() }

// writeAll writes the files numbered from first up to end, in as few transactions as it can.
func (c chubbyConn) writeAll(first, end int, path func(int) string) {
	for ; first < end; first += wire.MaxEditSteps {
		var t client.Txn
		for i := first; i < min(end, first+wire.MaxEditSteps); i++ {
			t.Write(path(i), value(i), nil)
		}
		get(c.Commit(ctx, &t))
	}
}

func (c chubbyConn) remove(path string) {
	must(c.Delete(ctx, path, client.DeleteOptions{Recursive: true}))
}

// awaitBalance returns once the replicas that do not lead have stopped evening out their clients, and those have
// opened their spare connections.
func awaitBalance(followers []*server) {
	const (
		fewDescriptors = 400
		lull           = sessionLease / 4 // in which every client renews its lease
	)
	for before := -fewDescriptors; ; time.Sleep(lull) {
		a, b := followers[0].descriptors(), followers[1].descriptors()
		if a+b < fewDescriptors || min(a, b) < before+10 {
			return
		}
		before = min(a, b)
	}
}
