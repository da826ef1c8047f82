package installer

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"regexp"
	"sync"

	"golang.org/x/sys/windows"
	"golang.org/x/sys/windows/svc"
	"golang.org/x/sys/windows/svc/eventlog"

	"chubby/internal/logqueue"
)

// Serve runs the daemon until ctx ends, and has let go of its port and files when it returns.
// It calls ready once it listens, and writes each line of its log in one call.
type Serve func(ctx context.Context, log io.Writer, ready func()) error

// Run is the service's entry point. Started by hand, it serves on the console.
// It calls reload, which must not block, at `sc control chubby paramchange`.
func Run(reload func(), serve Serve) error {
	h := &handler{serve: serve, reload: reload}
	err := svc.Run(serviceName, h)
	if errors.Is(err, windows.ERROR_FAILED_SERVICE_CONTROLLER_CONNECT) {
		ctx, cancel := signal.NotifyContext(context.Background(), os.Interrupt)
		defer cancel()
		return serve(ctx, os.Stderr, func() {})
	}
	return errors.Join(err, h.err)
}

type handler struct {
	serve  Serve
	reload func()
	err    error
}

// Execute reports a failure with an exit code, which sets off the recovery actions.
func (h *handler) Execute(_ []string, requests <-chan svc.ChangeRequest, states chan<- svc.Status) (bool, uint32) {
	states <- svc.Status{State: svc.StartPending, WaitHint: uint32(startTimeout.Milliseconds())}
	// The first line opens the event log, so that a broken or hung one does not keep the member down.
	open := sync.OnceValues(func() (*eventlog.Log, error) { return eventlog.Open(serviceName) })
	log := eventWriter{open, regexp.MustCompile(`level(?:=|":")(\w+)`)}
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	ready, done := make(chan struct{}, 1), make(chan error, 1)
	go func() { done <- h.serve(ctx, log, func() { ready <- struct{}{} }) }()
	for {
		select {
		case <-ready:
			states <- svc.Status{State: svc.Running, Accepts: svc.AcceptStop | svc.AcceptPreShutdown | svc.AcceptShutdown | svc.AcceptParamChange}
		case request := <-requests:
			switch request.Cmd {
			case svc.Interrogate:
				states <- request.CurrentStatus
			case svc.ParamChange:
				h.reload()
			case svc.Stop, svc.PreShutdown, svc.Shutdown:
				states <- svc.Status{State: svc.StopPending, WaitHint: uint32(stopTimeout.Milliseconds())}
				cancel()
			}
		case h.err = <-done:
			if h.err != nil {
				logqueue.Briefly(func() { fmt.Fprintf(log, "level=ERROR Chubby stopped: %v", h.err) })
			}
			if ctx.Err() != nil {
				return false, 0 // it was told to stop, so it must stay stopped
			}
			return true, 1
		}
	}
}

// eventWriter turns each line of the log, text or JSON, into an event of the line's level.
type eventWriter struct {
	open  func() (*eventlog.Log, error)
	level *regexp.Regexp
}

func (w eventWriter) Write(line []byte) (int, error) {
	const eventID = 1
	events, err := w.open()
	if err != nil {
		return 0, err
	}
	report := events.Info
	if found := w.level.FindSubmatch(line); found != nil && string(found[1]) == "ERROR" {
		report = events.Error
	} else if found != nil && string(found[1]) == "WARN" {
		report = events.Warning
	}
	return len(line), report(eventID, string(bytes.TrimSpace(line)))
}
