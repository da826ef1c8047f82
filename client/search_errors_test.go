package client

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"chubby/internal/local"
	"chubby/internal/pki"
	"chubby/internal/wire"
)

type dialFunc = func(context.Context, string) (net.Conn, error)

func failsWith(err error) dialFunc {
	return func(context.Context, string) (net.Conn, error) { return nil, err }
}

func neverConnects(ctx context.Context, _ string) (net.Conn, error) {
	<-ctx.Done()
	return nil, ctx.Err()
}

func silentMember(context.Context, string) (net.Conn, error) {
	near, far := net.Pipe()
	go func() { _, _ = io.Copy(io.Discard, far) }()
	return near, nil
}

// after turns from one kind of peer into another at a time from its first call.
func after(d time.Duration, first, then dialFunc) dialFunc {
	var began time.Time
	return func(ctx context.Context, address string) (net.Conn, error) {
		if began.IsZero() {
			began = time.Now()
		}
		if time.Since(began) < d {
			return first(ctx, address)
		}
		return then(ctx, address)
	}
}

func TestAFailedSearchNamesItsCause(t *testing.T) {
	const s, noCell, noMaster, badAddress = time.Second, "no cell runs", "has no master", "address is right"
	missing, stale := failsWith(fs.ErrNotExist), failsWith(syscall.ECONNREFUSED)
	for name, c := range map[string]struct {
		guessed, status bool
		dial            dialFunc
		timeout, takes  time.Duration
		want            string
	}{
		"no dev socket":          {guessed: true, dial: missing, timeout: 10 * s, takes: 2 * s, want: noCell},
		"a stale dev socket":     {guessed: true, dial: stale, timeout: 10 * s, takes: 2 * s, want: noCell},
		"a deadline comes first": {guessed: true, dial: missing, timeout: s, takes: s, want: noCell},
		"a dev cell starts late": {guessed: true, dial: after(19*s/10, missing, silentMember), timeout: 10 * s, takes: 10 * s, want: noMaster},
		"a named socket":         {dial: missing, timeout: 10 * s, takes: 10 * s, want: badAddress},
		"no quorum":              {dial: silentMember, timeout: 10 * s, takes: 10 * s, want: noMaster},
		"no quorum, briefly":     {dial: silentMember, timeout: s, takes: s, want: noMaster},
		"the member goes":        {dial: after(s, silentMember, stale), timeout: 10 * s, takes: 10 * s, want: badAddress},
		"a silent host":          {dial: neverConnects, timeout: 10 * s, takes: 10 * s, want: badAddress},
		"a silent host, briefly": {dial: neverConnects, timeout: s, takes: s, want: badAddress},
		"a stopped daemon":       {status: true, dial: silentMember, timeout: 10 * s, takes: 10 * s, want: "not stopped"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				opts, e := must(Options{Timeout: c.timeout}.withDefaults()), &endpoints{given: []string{"there"}, connect: c.dial}
				e.guessed.Store(c.guessed)
				ctx, cancel := opts.bound(t.Context())
				defer cancel()
				began := time.Now()
				_, err := findMember(ctx, &opts, e, &wire.Hello{Status: c.status}, pace{})
				if took := time.Since(began); !errors.Is(err, ErrUnavailable) || !strings.Contains(err.Error(), c.want) || took.Truncate(s/10) != c.takes {
					t.Errorf("after %v: %v; want %q after %v", took, err, c.want, c.takes)
				}
			})
		})
	}
}

func TestOnlyTheUnnamedDevSocketIsAGuess(t *testing.T) {
	folder := t.TempDir()
	getenv := func(name string) string { return map[string]string{"TMPDIR": folder}[name] }
	dev := must(local.DevAddress(getenv))
	if e := must(findEndpoints(Options{Getenv: getenv})); e.guessed.Load() != (e.given[0] == dev) {
		t.Errorf("the default, %s, is a guess: %v", e.given[0], e.guessed.Load())
	}
	if must(findEndpoints(Options{Cell: dev, Getenv: getenv})).guessed.Load() {
		t.Error("a named socket is a guess")
	}
}

func TestARefusalHasOnePieceOfAdvice(t *testing.T) {
	for _, cause := range []error{pki.ErrRefused, pki.ErrVersion, fmt.Errorf("%w; check the address", pki.ErrWrongCell)} {
		opts := must(Options{}.withDefaults())
		_, err := findMember(t.Context(), &opts, &endpoints{given: []string{"there"}, connect: failsWith(cause)}, &wire.Hello{}, pace{})
		if !errors.Is(err, ErrPermissionDenied) || strings.Count(err.Error(), ";") != 1 {
			t.Errorf("%v gives %v", cause, err)
		}
	}
}
