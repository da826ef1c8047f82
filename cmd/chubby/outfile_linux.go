package main

import (
	"errors"
	"os"
	"path/filepath"
)

// keepPrivate has nothing to do: a temporary file is made with mode 0600.
func keepPrivate(string) error { return nil }

func renameDurably(from, to string) error {
	if err := os.Rename(from, to); err != nil {
		return err
	}
	dir, err := os.Open(filepath.Dir(to))
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}
