// Package dev runs a whole cell in one process, on loopback, for trying and testing.
package dev

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"time"

	"chubby/client"
	"chubby/daemon"
	"chubby/daemon/config"
	"chubby/daemon/datadir"
	"chubby/daemon/port"
	"chubby/daemon/provision"
	"chubby/daemon/reconcile"
	"chubby/internal/sockerr"
	"chubby/internal/wire"
)

const (
	// MaxReplicas bounds a cell that lives in one process.
	MaxReplicas = 9

	anyPort         = "127.0.0.1:0"
	credentialsFile = "admin.credentials"
	startTimeout    = time.Minute
	pollPause       = 2 * time.Millisecond
	maxPortAttempts = 5
)

// Config describes a cell.
type Config struct {
	Dir      string // holds a data folder for each replica; those that are there already are used
	Replicas int
	Settings config.Settings // the socket and the metrics are the first replica's
}

// Cell says how to reach a running cell.
type Cell struct {
	Socket      string `json:"cell"`
	Credentials string `json:"credentials"` // the path of an administrator's
}

type cell struct {
	Config
	client  client.Options
	ctx     context.Context // ends when the members are to stop
	stop    context.CancelCauseFunc
	members sync.WaitGroup
	seeds   config.Addresses
}

// Run calls ready once the cell has all its replicas, and serves until ctx ends or a member fails.
func Run(ctx context.Context, options Config, ready func(Cell)) error {
	c := &cell{Config: options}
	c.ctx, c.stop = context.WithCancelCause(ctx)
	defer c.members.Wait()
	defer c.stop(nil)
	c.client = client.Options{Cell: c.Settings.SocketAddress(c.folder(0)), Timeout: startTimeout, Getenv: func(string) string { return "" }}
	err := c.start()
	if err == nil {
		ready(Cell{Socket: c.client.Cell, Credentials: filepath.Join(c.Dir, credentialsFile)})
		<-c.ctx.Done()
	}
	if ctx.Err() != nil {
		return nil
	}
	return cmp.Or(context.Cause(c.ctx), err)
}

func name(i int) string { return fmt.Sprint("dev", i+1) }

func (c *cell) folder(i int) string { return filepath.Join(c.Dir, name(i)) }

func (c *cell) start() error {
	if !datadir.Prepared(c.folder(0)) {
		if _, err := provision.Init(c.folder(0), name(0), onAnyPort()); err != nil {
			return err
		}
	}
	running := 0
	for ; datadir.Prepared(c.folder(running)); running++ {
		if err := c.serve(running); err != nil {
			return err
		}
	}
	s, err := client.Connect(c.ctx, c.client)
	if err != nil {
		return err
	}
	defer s.Close()
	for ; running < c.Replicas; running++ {
		if err := c.add(s, running); err != nil {
			return err
		}
	}
	if err := c.awaitVoters(min(running, reconcile.MaxVoters)); err != nil {
		return err
	}
	credentials, err := s.IssueCredentials(c.ctx, "admin", true)
	if err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(c.Dir, credentialsFile), credentials, 0o600)
}

func onAnyPort() config.Settings {
	settings := config.Default()
	settings.Listen = anyPort
	return settings
}

func (c *cell) add(s *client.Session, i int) error {
	token, err := s.Invite(c.ctx, false, startTimeout)
	if err != nil {
		return err
	}
	if _, err := provision.Join(c.ctx, c.folder(i), token, name(i), onAnyPort()); err != nil {
		return err
	}
	return c.serve(i)
}

// serve starts a replica on the port that it had, or on another if that has been taken since.
func (c *cell) serve(i int) error {
	saved, err := datadir.LoadSettings(c.folder(i))
	if err != nil {
		return err
	}
	settings := c.Settings
	settings.Advertise, settings.Seeds = "", c.seeds
	if i > 0 {
		settings.Socket, settings.Metrics = "", ""
	}
	for attempt := 1; ; attempt++ {
		settings.Listen = saved.Listen
		if err = c.run(i, settings); !sockerr.IsInUse(err) || attempt == maxPortAttempts {
			c.seeds = append(c.seeds, saved.Listen)
			return err
		}
		tcp, udp, err := port.Bind(anyPort)
		if err != nil {
			return err
		}
		saved.Listen = config.Address(tcp.Addr().String())
		if err := errors.Join(tcp.Close(), udp.Close()); err != nil {
			return err
		}
	}
}

// run returns once a replica serves, or has failed to start. A later failure stops the cell.
func (c *cell) run(i int, settings config.Settings) error {
	started := make(chan error, 1)
	c.members.Go(func() {
		report := func(err error) { started <- err }
		err := daemon.Run(c.ctx, c.folder(i), settings, func() {
			report(nil)
			report = c.stop
		})
		report(err)
	})
	return <-started
}

func (c *cell) awaitVoters(wanted int) error {
	for deadline := time.Now().Add(startTimeout); time.Now().Before(deadline); time.Sleep(pollPause) {
		status, err := client.Status(c.ctx, c.client)
		if err != nil {
			return err
		}
		voters := 0
		for _, m := range status.Members {
			if m.Role == "voter" {
				voters++
			}
		}
		if voters >= wanted {
			return nil
		}
	}
	return wire.Errorf(wire.Code_UNAVAILABLE, "the replicas did not catch up within %v", startTimeout)
}
