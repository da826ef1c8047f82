// Package crowds tests that members serve as proxies, and measures what careless clients cost a bystander.
package crowds

import (
	"os"
	"testing"

	"chubby/client"
	"chubby/internal/wire"
	"chubby/tests/cell"
)

var long = client.Options{Lease: wire.MaxLease}

func TestMain(m *testing.M) {
	if len(os.Args) > 1 && os.Args[1] == neighbourArgument {
		runNeighbour(os.Args[2:])
	}
	cell.Main(m)
}
