package daemon

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"chubby/internal/hostport"
	"chubby/internal/local"
	"chubby/internal/resolve"
	"chubby/internal/wait"
)

// lookUpPatience is how long a start waits for DNS or the user directory before it goes on without their answer.
const lookUpPatience = time.Second

// openAfterLookUp opens a part of the member that first needs an answer from DNS or the user directory.
//
// If the answer comes promptly, it returns the error of opening. Otherwise it returns nil, so that the rest
// of the member can start, and gives a later error to fail. In every case, call stop in the end.
func openAfterLookUp(fail func(error), lookUp func(context.Context) (string, error), open func(answer string) (shut func(), err error)) (stop func(), err error) {
	ctx, cancel := context.WithCancel(context.Background())
	var opening sync.WaitGroup
	shut := func() {}
	stop = func() { cancel(); opening.Wait(); shut() }

	answered, result := make(chan struct{}), make(chan error, 1)
	opening.Go(func() {
		answer, err := lookUp(ctx)
		close(answered)
		if err == nil {
			var opened func()
			if opened, err = open(answer); err == nil {
				shut = opened
			}
		}
		result <- err
	})
	select {
	case <-answered:
		return stop, <-result
	case <-time.After(lookUpPatience):
	}
	opening.Go(func() {
		if err := <-result; err != nil && ctx.Err() == nil {
			fail(err)
		}
	})
	return stop, nil
}

// awaitGroup asks the user directory for the socket's group, until that answers.
func awaitGroup(ctx context.Context, name string, log *slog.Logger) (string, error) {
	for complain := true; ; complain = false {
		group, err := local.LookUpGroup(ctx, name)
		if !errors.Is(err, local.ErrDirectory) || ctx.Err() != nil {
			return group, err
		}
		if complain {
			log.Warn("cannot look up the socket's group, and keeps trying; until then there is no socket", "error", err)
		}
		wait.Sleep(ctx, lookUpPatience)
	}
}

// awaitListenAddress resolves the name in an address to listen on, however long that takes. Meanwhile it logs the consequence.
func awaitListenAddress(ctx context.Context, address string, log *slog.Logger, consequence string) (string, error) {
	if hostport.Host(address) == "" {
		return address, nil
	}
	resolved, err := resolve.Await(ctx, address, log, consequence)
	return resolved.String(), err
}
