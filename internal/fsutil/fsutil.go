// Package fsutil changes files and folders so that the change survives a power cut, on Linux and on Windows.
//
// Syncing a file makes its contents durable, but not its name: that takes a sync of its folder. So a file
// is replaced by writing another beside it, syncing that, renaming it, and syncing the folder. Whenever
// that is interrupted, a reader finds the old contents or the new.
package fsutil

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
)

// TempSuffix ends the name under which WriteFile writes. A crash can leave that file, and the next write reuses it.
const TempSuffix = ".tmp"

// WriteFile replaces a file that only its owner may read, in a folder where nobody else writes.
func WriteFile(path string, data []byte) error {
	return writeFile(path, data, func(*os.File) error { return nil })
}

// WritePublicFile is WriteFile for a file that all may read, whatever the umask.
func WritePublicFile(path string, data []byte) error {
	return writeFile(path, data, func(file *os.File) error { return file.Chmod(0o644) })
}

func writeFile(path string, data []byte, setMode func(*os.File) error) error {
	temp, err := os.OpenFile(path+TempSuffix, os.O_CREATE|os.O_TRUNC|os.O_WRONLY, 0o600)
	if err != nil {
		return err
	}
	return replace(path, temp, Rename, func() error {
		_, err := temp.Write(data)
		return errors.Join(err, setMode(temp))
	})
}

// WriteSecret replaces a file that only its owner may read, in a folder that others may use too, such as
// /tmp. The file stays as it was unless write succeeds.
func WriteSecret(path string, write func(io.Writer) error) error {
	temp, err := os.CreateTemp(filepath.Dir(path), ".chubby-*.partial")
	if err != nil {
		return fmt.Errorf("cannot write %s: %w", path, errors.Unwrap(err))
	}
	return replace(path, temp, renameInSharedDir, func() error {
		if err := keepPrivate(temp.Name()); err != nil {
			return fmt.Errorf("cannot make %s private: %w", path, err)
		}
		return write(temp)
	})
}

// replace has temp filled, closes it, and either gives it the name path or removes it.
func replace(path string, temp *os.File, rename func(from, to string) error, fill func() error) error {
	err := fill()
	if err != nil {
		temp.Close()
	} else if err = SyncAndClose(temp); err == nil {
		err = rename(temp.Name(), path)
	}
	if err != nil {
		_ = os.Remove(temp.Name())
	}
	return err
}

// SyncAndClose closes the file even if the sync fails.
func SyncAndClose(file interface {
	Sync() error
	Close() error
}) error {
	return errors.Join(file.Sync(), file.Close())
}

// SyncDir makes the names in a folder durable.
func SyncDir(dir string) error {
	folder, err := os.OpenFile(dir, syncDirFlags, 0)
	if err != nil {
		return err
	}
	return SyncAndClose(folder)
}

// Rename is a durable os.Rename within one folder.
func Rename(from, to string) error {
	if err := os.Rename(from, to); err != nil {
		return err
	}
	return SyncDir(filepath.Dir(to))
}

// MkdirAll is a durable os.MkdirAll, with mode 0700.
func MkdirAll(path string) error {
	parent := filepath.Dir(path)
	if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) || parent == path {
		return err
	}
	if err := MkdirAll(parent); err != nil {
		return err
	}
	if err := os.MkdirAll(path, 0o700); err != nil {
		return err
	}
	return SyncDir(parent)
}

// IsDiskFull reports whether an error would go away if space were freed, on the disk or in the user's quota.
func IsDiskFull(err error) bool {
	return slices.ContainsFunc(diskFullErrors, func(full error) bool { return errors.Is(err, full) })
}
