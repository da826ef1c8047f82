// Package worker runs clients in Go, C and Python in processes of their own, for tests on real
// daemons. Each speaks the line protocol of package history. It needs Linux.
package worker
