//go:build soak

// Package soak has the tests that take minutes: see `make test-soak`.
package soak

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"chubby/client"
	"chubby/tests/cell"
)

var churnFor = flag.Duration("churn", 30*time.Minute, "how long to churn")

func TestMain(m *testing.M) { cell.Main(m) }

// resources are what a member uses, each with the noise that is no growth.
var resources = []struct {
	name  string
	noise float64
}{{"resident MB", 10}, {"goroutines", 40}, {"descriptors", 30}, {"disk MB", 20}}

func TestUseOfResourcesLevelsOffUnderChurn(t *testing.T) {
	c := cell.Start(t, cell.Options{Agents: 1, DefaultTimeout: true})
	metrics, routes := map[*cell.Member]string{}, []client.Options{{Credentials: c.Credentials}}
	for _, m := range c.Members {
		metrics[m] = cell.FreeAddress()
		m.Restart("--metrics", metrics[m])
		c.WaitReady()
		routes = append(routes, client.Options{Cell: m.Socket})
	}
	admin := c.Connect(client.Options{})
	ctx, stop := context.WithTimeout(t.Context(), *churnFor)
	defer stop()
	var workers sync.WaitGroup
	var sessions atomic.Int64
	for _, route := range routes {
		workers.Go(func() {
			for ctx.Err() == nil && !t.Failed() {
				if err := live(admin, route, sessions.Add(1)); err != nil {
					t.Error(err)
				}
				time.Sleep(50 * time.Millisecond)
			}
		})
	}
	const samples = 90
	history := map[*cell.Member][][]float64{}
	for i := 0; i < samples && !t.Failed(); i++ {
		for _, m := range c.Members {
			history[m] = append(history[m], measure(t, m, metrics[m]))
		}
		time.Sleep(*churnFor / samples)
	}
	workers.Wait()
	t.Logf("%d sessions in %v", sessions.Load(), *churnFor)
	for _, m := range c.Members {
		compareThirds(t, m.Name, history[m])
	}
}

// live is the life of one session, which leaves much for its end to clean up.
func live(admin *client.Session, route client.Options, n int64) error {
	ctx, cancel := context.WithTimeout(context.Background(), cell.Patience)
	defer cancel()
	route.Getenv = cell.NoEnv
	s, err := client.Connect(ctx, route)
	if err != nil {
		return err
	}
	defer s.Close()
	dir := fmt.Sprint("/churn/", n)
	_, watchErr := s.Watch(ctx, "/churn", true)
	_, createErr := s.Create(ctx, fmt.Sprint("/live/", n), nil, client.CreateOptions{Ephemeral: true})
	_, writeErr := s.Write(ctx, dir+"/file", make([]byte, 2000), client.WriteOptions{})
	_, _, readErr := s.Read(ctx, dir+"/file")
	_, listErr := s.List(ctx, "/live")
	_, absentErr := admin.Exists(ctx, dir+"/absent")
	_, lockErr := s.Lock(ctx, dir, client.LockOptions{LockDelay: time.Second})
	briefly, giveUp := context.WithTimeout(ctx, time.Millisecond)
	defer giveUp()
	if _, err := s.Lock(briefly, dir, client.LockOptions{}); err == nil {
		return errors.New("a lock was granted twice")
	}
	err = errors.Join(watchErr, createErr, writeErr, readErr, listErr, absentErr, lockErr,
		s.Delete(ctx, dir, client.DeleteOptions{Recursive: true}))
	if n%3 == 0 {
		err = errors.Join(err, admin.ExpireSession(ctx, s.ID()))
	}
	return err
}

func measure(t *testing.T, m *cell.Member, address string) []float64 {
	response, err := http.Get("http://" + address + "/metrics")
	cell.OK(t, err)
	defer response.Body.Close()
	page, err := io.ReadAll(response.Body)
	cell.OK(t, err)
	metric := func(name string) (value float64) {
		_, rest, _ := strings.Cut(string(page), "\n"+name+" ")
		_, err := fmt.Sscan(rest, &value)
		cell.OK(t, err)
		return value
	}
	var diskBytes int64
	cell.OK(t, filepath.Walk(m.Dir, func(_ string, info fs.FileInfo, err error) error {
		if err == nil { // a snapshot may just have gone
			diskBytes += info.Size()
		}
		return nil
	}))
	return []float64{metric("process_resident_memory_bytes") / 1e6, metric("go_goroutines"), metric("process_open_fds"), float64(diskBytes) / 1e6}
}

// compareThirds wants the peak of the last third no higher than that of the middle one.
func compareThirds(t *testing.T, member string, samples [][]float64) {
	for i, resource := range resources {
		var peaks []float64
		for third := range slices.Chunk(samples, (len(samples)+2)/3) {
			peak := 0.0
			for _, sample := range third {
				peak = max(peak, sample[i])
			}
			peaks = append(peaks, peak)
		}
		t.Logf("%s: peak %s in each third: %.0f", member, resource.name, peaks)
		if len(peaks) == 3 && peaks[2] > 1.1*peaks[1]+resource.noise {
			t.Errorf("%s: %s keeps growing", member, resource.name)
		}
	}
}
