package relay

import (
	"errors"
	"testing"
	"time"

	"chubby/internal/local"
	"chubby/internal/wire"
)

// The member has restarted while the host's user directory is down, so a user who had a name seems to have none.
func TestASessionOutlastsARestartWhileItsUserHasNoName(t *testing.T) {
	r := newRig(t)
	master := r.elect(nil)
	resume := func() error {
		const nameless = "1987654321"
		result := make(chan error)
		go func() {
			result <- r.nameUser(local.Peer{User: nameless, Unnamed: true}, &wire.Hello{Session: 1, Peer: &wire.Peer{User: nameless}})
		}()
		trial, _ := master.hello()
		master.Send(trial, expired)
		master.want(trial, "")
		return <-result
	}
	if err := resume(); !errors.Is(err, local.ErrDirectory) {
		t.Fatalf("got %v, want the client to try again", err)
	}
	r.started = time.Now().Add(-wire.MaxLease)
	if err := resume(); err != nil {
		t.Fatalf("got %v, want the master to say that the session has expired", err)
	}
}
