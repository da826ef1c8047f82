//go:build cookbook

package cookbook

import (
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sync/errgroup"

	"chubby/tests/cell"
)

var bootedWorker = regexp.MustCompile(`Booting worker with pid: (\d+)`)

func TestGunicornTakesLocksAndReadsSettings(t *testing.T) {
	t.Parallel()
	for _, workers := range []string{"sync", "gevent"} {
		t.Run(workers, func(t *testing.T) {
			k := newKitchen(t, "gunicorn takes locks and reads settings")
			cell.Write(t, k.session, "/app/visits", "")
			cell.Write(t, k.session, "/app/greeting", "first")
			h := k.host("web", "WORKERS="+workers)
			gunicorn := h.start(". ./gunicorn.sh")
			booted := func() [][]string { return bootedWorker.FindAllStringSubmatch(gunicorn.Stderr(), -1) }
			visits := 0
			// works shows that the lock loses no update among requests that come at once, and that a new setting arrives.
			works := func(greeting string) {
				t.Helper()
				cell.Write(t, k.session, "/app/greeting", greeting)
				h.awaitBody(greeting)
				var posts errgroup.Group
				for range 12 {
					posts.Go(func() error {
						_, err := h.request(http.MethodPost)
						return err
					})
					visits++
				}
				cell.OK(t, posts.Wait())
				cell.Reads(t, k.session, "/app/visits", strings.Repeat(".", visits))
			}
			h.awaitBody("first")
			works("second")

			pid, err := strconv.Atoi(booted()[0][1])
			cell.OK(t, err)
			cell.OK(t, syscall.Kill(pid, syscall.SIGKILL))
			cell.Eventually(t, "a new worker", func() bool { return len(booted()) == 4 })
			works("after a kill")

			k.expireAll()
			works("after an expiry")

			stop := repeat(t, func() error {
				_, err := h.request(http.MethodGet)
				return err
			})
			k.outage(func() { h.awaitBody("after an expiry") })
			stop()
			works("after an outage")
			cell.Expect(t, len(booted()) == 4, "a worker has hung or crashed")
		})
	}
}
