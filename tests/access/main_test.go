// Package access tests principals, access lists, revocation and who may administer, on real daemons.
package access

import (
	"os/user"
	"testing"

	"chubby/client"
	"chubby/internal/wire"
	"chubby/tests/cell"
)

var (
	long      = client.Options{Lease: wire.MaxLease}
	exclusive = client.LockOptions{}
	alone     = cell.Options{Replicas: 1}
	withAgent = cell.Options{Replicas: 1, Agents: 1}
)

func TestMain(m *testing.M) { cell.Main(m) }

// as opens a session for a new principal that is no administrator.
func as(c *cell.Cell, name string) *client.Session {
	return c.Connect(client.Options{Lease: long.Lease, Credentials: c.Issue(name, false)})
}

func userName(t *testing.T) string {
	me, err := user.Current()
	cell.OK(t, err)
	return me.Username
}

// errorOf keeps the last of a call's results.
func errorOf(results ...any) error {
	err, _ := results[len(results)-1].(error)
	return err
}

func denied(t *testing.T, calls map[string]error) {
	t.Helper()
	for name, err := range calls {
		if wire.CodeOf(err) != wire.Code_PERMISSION_DENIED {
			t.Errorf("%s: got error %v, want permission denied", name, err)
		}
	}
}
