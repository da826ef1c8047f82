package proctree

import (
	"os"
	"os/signal"
)

// Server is a child whose life depends on no lease.
type Server struct {
	Exited <-chan struct{}

	code   int
	signal func(os.Signal)
}

// Signal passes a signal on, unless the terminal has sent it to the server too.
func (s *Server) Signal(sig os.Signal) { s.signal(sig) }

// Wait returns the exit code, or 128 plus the signal that ended the server.
func (s *Server) Wait() int {
	<-s.Exited
	return s.code
}

// CatchSignals returns the signals that are meant for a child. One that the caller ignored, as under nohup, stays ignored.
func CatchSignals() chan os.Signal {
	signals := make(chan os.Signal, 16)
	for _, sig := range passedSignals {
		if !signal.Ignored(sig) {
			signal.Notify(signals, sig)
		}
	}
	return signals
}
