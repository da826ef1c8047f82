package local

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"

	"github.com/Microsoft/go-winio"
	"golang.org/x/sys/windows"
)

const (
	scheme      = "pipe:"
	addressForm = "pipe:NAME"
	pipeFolder  = `\\.\pipe\`
	serviceName = "chubby"
	devPrefix   = "chubby-dev-"

	pipeBufferBytes = 16 << 10
	// clientAccess leaves out FILE_APPEND_DATA, which on a pipe is the right to serve it.
	clientAccess = windows.FILE_GENERIC_READ | windows.FILE_WRITE_DATA
)

// ServiceAddress returns the system service's address.
func ServiceAddress() string { return scheme + serviceName }

// DataAddress returns the address of the daemon that serves a data folder in the foreground.
func DataAddress(folder string) string {
	if absolute, err := filepath.Abs(folder); err == nil {
		folder = absolute
	}
	return fmt.Sprintf("%schubby-%016x", scheme, hashOf(strings.ToLower(folder)))
}

// DevAddress returns the address of this user's `chubby dev`. Dial checks who serves it.
func DevAddress(func(string) string) (string, error) {
	self, err := ownUser()
	if err != nil {
		return "", err
	}
	return scheme + devPrefix + self.String(), nil
}

func serviceInstalled() bool {
	var key windows.Handle
	path := windows.StringToUTF16Ptr(`SYSTEM\CurrentControlSet\Services\` + serviceName)
	if windows.RegOpenKeyEx(windows.HKEY_LOCAL_MACHINE, path, 0, windows.KEY_READ, &key) != nil {
		return false
	}
	_ = windows.RegCloseKey(key)
	return true
}

func ownUser() (*windows.SID, error) {
	user, err := windows.GetCurrentProcessToken().GetTokenUser()
	if err != nil {
		return nil, err
	}
	return user.User.Sid, nil
}

func listen(name, group string) (net.Listener, error) {
	self, err := ownUser()
	if err != nil {
		return nil, err
	}
	access := fmt.Sprintf("O:%sD:P(A;;GA;;;SY)(A;;GA;;;BA)(A;;GA;;;%[1]s)", self) // clients judge it by its owner
	if group != "" {
		sid, err := lookupGroup(group)
		if err != nil {
			return nil, fmt.Errorf("%w; the group %q must exist", err, group)
		}
		access += fmt.Sprintf("(A;;%#x;;;%s)", clientAccess, sid)
	}
	if probePipe(name) {
		return nil, errInUse
	}
	pipe, err := winio.ListenPipe(pipeFolder+name, &winio.PipeConfig{
		SecurityDescriptor: access, InputBufferSize: pipeBufferBytes, OutputBufferSize: pipeBufferBytes,
	})
	if errors.Is(err, os.ErrPermission) || errors.Is(err, os.ErrExist) {
		return nil, errInUse
	} else if err != nil {
		return nil, err
	}
	// winio reserves the name with an instance of the pipe that it never serves. Windows keeps clients off that,
	// but Wine gives it to the first who connects, who would hang. So this process connects first.
	probePipe(name)
	return listener{pipe}, nil
}

// probePipe connects to a pipe without lending it this process's identity, hangs up, and reports whether it exists.
func probePipe(name string) bool {
	path, err := windows.UTF16PtrFromString(pipeFolder + name)
	if err != nil {
		return false
	}
	pipe, err := windows.CreateFile(path, windows.GENERIC_READ, 0, nil, windows.OPEN_EXISTING, windows.SECURITY_SQOS_PRESENT|windows.SECURITY_ANONYMOUS, 0)
	if err == nil {
		_ = windows.CloseHandle(pipe)
	}
	return err == nil || errors.Is(err, windows.ERROR_PIPE_BUSY)
}

type listener struct{ net.Listener }

func (l listener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return &accepted{conn, bufio.NewReaderSize(conn, 16)}, nil
}

// accepted lets Identify peek: Windows names a pipe's client only after a read.
type accepted struct {
	net.Conn
	in *bufio.Reader
}

func (c *accepted) Read(b []byte) (int, error) { return c.in.Read(b) }

func handleOf(pipe net.Conn) windows.Handle {
	return windows.Handle(pipe.(interface{ Fd() uintptr }).Fd())
}

func dial(ctx context.Context, name string) (net.Conn, error) {
	conn, err := winio.DialPipeAccessImpLevel(ctx, pipeFolder+name, clientAccess, winio.PipeImpLevelIdentification)
	if err != nil {
		return nil, err
	}
	if name == serviceName || strings.HasPrefix(name, devPrefix) {
		if err := trustServer(conn); err != nil {
			conn.Close()
			return nil, err
		}
	}
	return conn, nil
}

// trustServer checks who owns a pipe with a well-known name, since any user could take that name while it is free.
// If the owner is a service, it is also given the right to wait for this process's death.
func trustServer(pipe net.Conn) error {
	descriptor, err := windows.GetSecurityInfo(handleOf(pipe), windows.SE_KERNEL_OBJECT, windows.OWNER_SECURITY_INFORMATION)
	if err != nil {
		return err
	}
	owner, _, err1 := descriptor.Owner()
	self, err2 := ownUser()
	if err := errors.Join(err1, err2); err != nil {
		return err
	}
	const serviceAccounts = "S-1-5-80-"
	switch {
	case owner == nil:
	case strings.HasPrefix(owner.String(), serviceAccounts):
		_ = letWait(owner) // or else this process's sessions end by their leases
		return nil
	case owner.Equals(self),
		owner.IsWellKnown(windows.WinBuiltinAdministratorsSid), owner.IsWellKnown(windows.WinLocalSystemSid),
		owner.IsWellKnown(windows.WinLocalServiceSid), owner.IsWellKnown(windows.WinNetworkServiceSid):
		return nil
	}
	return errors.New("the pipe is served by another user's program and cannot be trusted; stop that program")
}
