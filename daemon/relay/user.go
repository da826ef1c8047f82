package relay

import (
	"errors"
	"time"

	"chubby/internal/local"
	"chubby/internal/wire"
)

// nameUser puts the name of the client's user into its Hello, in place of a number.
func (r *Relay) nameUser(t *trunk, peer local.Peer, hello *wire.Hello) error {
	resuming := hello.Session != 0
	if peer.Unnamed && resuming {
		// The session may have been opened while the user had no name here: by an earlier release, or
		// before this host could reach its directory. Under the name, the master would call it expired.
		if numbered, err := r.wouldWelcome(t, hello); numbered || err != nil {
			return err
		}
	}
	name, err := peer.Name(r.ctx, resuming)
	hello.Peer.User = name
	return err
}

// wouldWelcome tries the Hello of a resumed session on a stream of its own. That changes nothing at the
// master, which moves a session to a stream only when the client goes on to attach it.
func (r *Relay) wouldWelcome(t *trunk, hello *wire.Hello) (bool, error) {
	verdict := make(trial, 1)
	if number := t.open(verdict, hello); number != 0 {
		defer t.hangUp(number)
		select {
		case m := <-verdict:
			if m != nil {
				return m.GetWelcome() != nil, nil
			}
		case <-time.After(r.config.timing.hello):
		}
	}
	return false, errors.New("the master did not answer")
}

// trial is a stream that yields the master's verdict on its Hello, or nil if it ends without one.
type trial chan *wire.ServerMessage

func (t trial) deliver(payload []byte) {
	if m := decodeVerdict(payload); m != nil {
		t.yield(m)
	}
}

func (t trial) end(bool) { t.yield(nil) }

func (t trial) yield(m *wire.ServerMessage) {
	select {
	case t <- m:
	default:
	}
}
