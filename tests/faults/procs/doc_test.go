// Package procs runs real daemons and clients in Go, C and Python under faults. It needs Linux.
// A seed fixes the choices of faults and calls, but not their timing.
package procs
