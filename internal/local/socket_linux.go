package local

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"

	"chubby/internal/sockerr"
)

const maxSocketPathBytes = len(unix.RawSockaddrUnix{}.Path) - 1

// withShortPath calls use with a name for folder/rest that fits a socket
// address, however long folder is. With rest empty, folder may be any file.
func withShortPath(folder, rest string, use func(path string) error) error {
	// A leading @ would name an abstract socket, which has no permissions.
	if path := filepath.Join(folder, rest); len(path) <= maxSocketPathBytes && path[0] != '@' {
		return use(path)
	}
	fd, err := unix.Open(folder, unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	return use(filepath.Join("/proc/self/fd", strconv.Itoa(fd), rest))
}

// withoutAddress drops the address that package net puts in its errors; callers name the real one.
func withoutAddress(err error) error {
	if errno := syscall.Errno(0); errors.As(err, &errno) {
		return errno
	}
	return err
}

func dial(ctx context.Context, path string) (conn net.Conn, err error) {
	err = withShortPath(path, "", func(short string) error {
		conn, err = new(net.Dialer).DialContext(ctx, "unix", short)
		return err
	})
	return conn, withoutAddress(err)
}

// listen binds under a temporary name, sets the permissions, and then renames the socket. A client that came
// before the group was set would be refused, and give up its session.
func listen(path, group string) (net.Listener, error) {
	if err := checkFree(path); err != nil {
		return nil, err
	}
	folder, temporary := filepath.Dir(path), fmt.Sprintf(".chubby-%08x", rand.Uint32())
	if err := os.MkdirAll(folder, 0o755); err != nil {
		return nil, err
	}
	l := &listener{path: path}
	err := withShortPath(folder, temporary, func(short string) (err error) {
		config := net.ListenConfig{Control: ownerOnly}
		l.Listener, err = config.Listen(context.Background(), "unix", short)
		return err
	})
	if err != nil {
		return nil, withoutAddress(err)
	}
	l.Listener.(*net.UnixListener).SetUnlinkOnClose(false)
	if l.file, err = publish(filepath.Join(folder, temporary), path, group); err != nil {
		l.Listener.Close()
		os.Remove(filepath.Join(folder, temporary))
		return nil, err
	}
	return l, nil
}

// ownerOnly sets the mode that bind will give the file.
func ownerOnly(_, _ string, raw syscall.RawConn) (err error) {
	control := raw.Control(func(fd uintptr) { err = unix.Fchmod(int(fd), 0o600) })
	return errors.Join(control, err)
}

func checkFree(path string) error {
	info, err := os.Lstat(path)
	if errors.Is(err, os.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	if info.Mode().Type() != os.ModeSocket {
		return errors.New("a file that is not a socket has that name; move it, or choose another socket")
	}
	conn, err := dial(context.Background(), path)
	if sockerr.IsRefused(err) {
		return nil
	} else if err == nil {
		conn.Close()
		return errInUse
	}
	return err
}

func publish(temporary, path, group string) (os.FileInfo, error) {
	if group != "" {
		if err := openToGroup(temporary, group); err != nil {
			return nil, fmt.Errorf("%w; the group %q must exist and have the daemon's user in it", err, group)
		}
	}
	if err := os.Rename(temporary, path); err != nil {
		return nil, err
	}
	return os.Lstat(path)
}

func openToGroup(path, name string) error {
	group, err := LookUpGroup(context.Background(), name)
	if err != nil {
		return err
	}
	gid, err := strconv.Atoi(group)
	if err != nil {
		return err
	}
	if err := os.Lchown(path, -1, gid); err != nil {
		return err
	}
	return os.Chmod(path, 0o660)
}

type listener struct {
	net.Listener
	path   string
	file   os.FileInfo
	remove sync.Once
}

func (l *listener) Addr() net.Addr { return &net.UnixAddr{Net: "unix", Name: l.path} }

func (l *listener) Close() error {
	l.remove.Do(func() {
		if now, err := os.Lstat(l.path); err == nil && os.SameFile(now, l.file) {
			os.Remove(l.path)
		}
	})
	return l.Listener.Close()
}
