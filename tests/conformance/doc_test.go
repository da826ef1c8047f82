// Package conformance runs testdata/script.txt through the Go, C, Python and asyncio clients, each
// against a cell of three replicas. It needs Linux. The script's first lines describe its form, and
// package driver has the calls.
package conformance
