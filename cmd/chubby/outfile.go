package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
)

// writeOutput makes a file that only its owner can read, or writes to standard output for "-".
// The file is replaced whole and durably, and only if write succeeds.
func writeOutput(path string, write func(io.Writer) error) error {
	if path == "-" {
		return write(os.Stdout)
	}
	if info, err := os.Stat(path); path == "" || err == nil && !info.Mode().IsRegular() {
		return usagef("%q is not a regular file; name one, or - for standard output", path)
	}
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	}
	file, err := os.CreateTemp(filepath.Dir(path), ".chubby-*.partial")
	if err != nil {
		return fmt.Errorf("cannot write %s: %w", path, errors.Unwrap(err))
	}
	defer os.Remove(file.Name())
	defer file.Close()
	if err := keepPrivate(file.Name()); err != nil {
		return fmt.Errorf("cannot make %s private: %w", path, err)
	}
	if err := write(file); err != nil {
		return err
	}
	if err := errors.Join(file.Sync(), file.Close()); err != nil {
		return err
	}
	return renameDurably(file.Name(), path)
}
