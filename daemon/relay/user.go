package relay

import (
	"errors"
	"time"

	"chubby/internal/local"
	"chubby/internal/wait"
	"chubby/internal/wire"
)

// nameUser puts the name of the client's user into its Hello, in place of a number. It takes the mutex.
func (r *Relay) nameUser(peer local.Peer, hello *wire.Hello) error {
	resuming := hello.Session != 0
	if peer.Unnamed && resuming {
		// The session may have been opened while the user had no name here: by an earlier release, or
		// before this host could reach its directory. Under the name, the master would call it expired.
		if numbered, err := r.wouldWelcome(hello); numbered || err != nil {
			return err
		}
	}
	name, err := peer.Name(r.ctx, resuming)
	if err == nil && peer.Unnamed && resuming && name == peer.User && time.Since(r.started) < wire.MaxLease {
		// The session is not the number's. It may have been opened under a name that this member forgot when it
		// restarted, and the system also says that a user does not exist when the directory's server is down.
		// The client tries again for as long as its session can live.
		err = local.ErrDirectory
	}
	hello.Peer.User = name
	return err
}

// wouldWelcome tries the Hello of a resumed session on a stream of its own. That changes nothing at the
// master, which moves a session to a stream only when the client goes on to attach it.
func (r *Relay) wouldWelcome(hello *wire.Hello) (bool, error) {
	answer := make(trial, 1)
	r.mu.Lock()
	defer r.mu.Unlock()
	if u := r.uplink; u != nil {
		number := u.open(answer, helloMessage(hello))
		defer u.hangUp("", number)
		r.mu.Unlock()
		defer r.mu.Lock()
		select {
		case m := <-answer:
			if m != nil {
				return m.GetWelcome() != nil, nil
			}
		case <-time.After(r.config.timing.hello):
		}
	}
	return false, errors.New("the master did not answer")
}

// trial is a stream that yields the master's Welcome or refusal, or nil if it ends without one.
type trial chan *wire.ServerMessage

func (t trial) deliver(payload []byte) {
	if m := decode(payload); m.GetWelcome() != nil || m.GetRefusal() != nil {
		wait.Offer(t, m)
	}
}

func (t trial) end(bool) { wait.Offer(t, nil) }
