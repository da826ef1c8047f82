// Package files tests files, transactions, watches and the quota on real daemons.
package files

import (
	"fmt"
	"testing"

	"chubby/client"
	"chubby/internal/wire"
	"chubby/tests/cell"
)

var (
	long  = client.Options{Lease: wire.MaxLease}
	alone = cell.Options{Replicas: 1}
)

func TestMain(m *testing.M) { cell.Main(m) }

func name(n int) string { return fmt.Sprintf("file-%06d", n) }

// populate makes empty files in a directory, in the largest transactions.
func populate(t *testing.T, s *client.Session, dir string, count int) {
	t.Helper()
	for first := 0; first < count; first += wire.MaxEditSteps {
		var txn client.Txn
		for n := first; n < min(count, first+wire.MaxEditSteps); n++ {
			txn.Write(dir+"/"+name(n), nil, nil)
		}
		_, err := s.Commit(cell.Context(t), &txn)
		cell.OK(t, err)
	}
}

func exists(t *testing.T, s *client.Session, path string) bool {
	t.Helper()
	found, err := s.Exists(cell.Context(t), path)
	cell.OK(t, err)
	return found
}
