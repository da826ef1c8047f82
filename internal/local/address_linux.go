package local

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"syscall"
)

const (
	scheme        = "unix:"
	addressForm   = "unix:PATH"
	socketName    = "chubby.sock"
	serviceFolder = "/run/chubby"
)

// ServiceAddress returns the system service's address.
func ServiceAddress() string { return DataAddress(serviceFolder) }

// DataAddress returns the address of the daemon that serves a data folder in the foreground.
func DataAddress(folder string) string { return scheme + filepath.Join(folder, socketName) }

// serviceInstalled looks for the socket's folder, which outlives restarts.
func serviceInstalled() bool {
	_, err := os.Stat(serviceFolder)
	return err == nil
}

// DevAddress returns the address of this user's `chubby dev`. It makes the
// socket's folder, and refuses one that anybody else could put a socket in.
func DevAddress(getenv func(string) string) (string, error) {
	parent := getenv("XDG_RUNTIME_DIR")
	if !isPrivate(parent) { // unset, or another user's after su
		parent = cmp.Or(getenv("TMPDIR"), "/tmp")
	}
	folder := filepath.Join(parent, fmt.Sprintf("chubby-%d", os.Geteuid()))
	if err := os.Mkdir(folder, 0o700); err != nil && !errors.Is(err, os.ErrExist) {
		return "", fmt.Errorf("no place for the socket of `chubby dev`: %w; set TMPDIR or CHUBBY_CELL", err)
	}
	if !isPrivate(folder) {
		return "", fmt.Errorf("%s is not a private folder of this user, so a socket in it cannot be trusted; remove it, or set TMPDIR", folder)
	}
	return DataAddress(folder), nil
}

func isPrivate(folder string) bool {
	info, err := os.Lstat(folder)
	return err == nil && info.IsDir() && info.Mode().Perm()&0o022 == 0 && int(info.Sys().(*syscall.Stat_t).Uid) == os.Geteuid()
}
