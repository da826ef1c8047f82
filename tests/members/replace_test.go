package members

import (
	"net"
	"path/filepath"
	"strings"
	"testing"

	"chubby/client"
	"chubby/tests/cell"
)

func TestClientsFollowACellWhoseEveryReplicaIsReplaced(t *testing.T) {
	t.Parallel()
	c := cell.Start(t, cell.Options{Replicas: 1})
	old, web := c.Members[0], c.Issue("web", false)
	s := cell.Connect(t, client.Options{Credentials: web})
	hold := lock(t, s, "/primary")
	heir := c.AddReplica()
	c.AddReplica()
	_, port, err := net.SplitHostPort(heir.Address)
	must(t, err)
	named := filepath.Join(c.TempDir(), "named")
	c.MustRun("credentials", "issue", "named", "--address", "localhost:"+port, "--address", heir.Address, "-o", named)

	// The old master gets no chance to point the way.
	write(t, s, "/file", "x")
	old.Kill()
	cell.Stands(t, s, hold)
	result := heir.Run("members", "remove", old.Name)
	if result.Code != 0 || !strings.Contains(result.Stderr, "cannot connect: admin, web;") {
		t.Errorf("the removal gives %+v", result)
	}
	expect(t, cell.Connect(t, client.Options{Credentials: named}), "/file", "x")
	if list := heir.MustRun("credentials", "list", "--json"); !strings.Contains(list, "localhost:"+port) {
		t.Errorf("the credentials are %s", list)
	}
}
