package main

import (
	"io"
	"os"
	"path/filepath"

	"chubby/internal/fsutil"
	"chubby/internal/pki"
	"chubby/internal/wire"
)

// writeOutput makes a file that only its owner can read, or writes to standard output for "-".
// The file is replaced whole and durably, and only if write succeeds. A secret is never replaced.
func writeOutput(path string, write func(io.Writer) error) error {
	if path == "-" {
		return write(os.Stdout)
	}
	if info, err := os.Stat(path); path == "" || err == nil && !info.Mode().IsRegular() {
		return usagef("%q is not a regular file; name one, or - for standard output", path)
	}
	if _, err := pki.LoadSecret(path); err == nil {
		return wire.Errorf(wire.Code_ALREADY_EXISTS, "%s holds a cell's secret, which may be its only copy; name another file, or delete it first", path)
	}
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	}
	return fsutil.WriteSecret(path, write)
}
