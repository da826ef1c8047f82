package proctree

import "os"

// StartServer runs a program with this process's streams. It is ended if this process is killed.
func StartServer(args []string) (*Server, error) {
	t, err := newTree()
	if err == nil {
		err = t.startCommand(Command{Args: args})
	}
	if err != nil {
		return nil, StartError{err}
	}
	exited := make(chan struct{})
	s := &Server{Exited: exited, signal: t.signalChild}
	go func() {
		<-t.done
		s.code = t.code
		close(exited)
	}()
	return s, nil
}

// MeansStop reports whether a server takes a signal as the order to stop, as it does all of a console's.
func MeansStop(os.Signal) bool { return true }
