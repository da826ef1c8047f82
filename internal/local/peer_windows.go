package local

import (
	"errors"
	"fmt"
	"net"
	"os"
	"runtime"
	"strings"

	"golang.org/x/sys/windows"
)

var impersonateNamedPipeClient = windows.NewLazySystemDLL("advapi32.dll").NewProc("ImpersonateNamedPipeClient")

// Identify says who is at the other end of a connection accepted from Listen.
// Call it at once, before reading. It waits for the client's first byte.
func Identify(conn net.Conn) (Peer, error) {
	client := conn.(*accepted)
	pipe := handleOf(client.Conn)
	peer := Peer{PIDNamespace: PIDNamespace(), Unnamed: true}
	if err := windows.GetNamedPipeClientProcessId(pipe, &peer.PID); err != nil {
		return Peer{}, fmt.Errorf("identify a local client: %w", err)
	}
	_, err := client.in.Peek(1)
	if err == nil {
		peer.User, peer.Privileged, err = accountOf(pipe)
	}
	if err != nil {
		return Peer{}, fmt.Errorf("identify a local client: %w", err)
	}
	// The client grants the right to wait for it before it sends its first byte, so its process can be opened only
	// now. If its pid has passed to another process meanwhile, the client is dead already. A report of that other
	// process's death is then late, but still true.
	peer.Process = openProcess(peer.PID)
	return peer, nil
}

func accountOf(pipe windows.Handle) (name string, privileged bool, err error) {
	token, err := tokenOf(pipe)
	if err != nil {
		return "", false, err
	}
	defer token.Close()
	user, err1 := token.GetTokenUser()
	self, err2 := ownUser()
	administrators, err3 := windows.CreateWellKnownSid(windows.WinBuiltinAdministratorsSid)
	if err := errors.Join(err1, err2, err3); err != nil {
		return "", false, err
	}
	elevated, err := token.IsMember(administrators)
	return user.User.Sid.String(), elevated || user.User.Sid.Equals(self), err
}

// tokenOf borrows the client's identity for a moment, which needs no right to its process.
func tokenOf(pipe windows.Handle) (token windows.Token, err error) {
	runtime.LockOSThread()
	if ok, _, err := impersonateNamedPipeClient.Call(uintptr(pipe)); ok == 0 {
		runtime.UnlockOSThread()
		return 0, err
	}
	err = windows.OpenThreadToken(windows.CurrentThread(), windows.TOKEN_QUERY, true, &token)
	if err := windows.RevertToSelf(); err != nil {
		panic(err) // the daemon would go on as the client
	}
	runtime.UnlockOSThread()
	return token, err
}

// nameOf gives this computer's accounts their bare names, and others DOMAIN\name.
func nameOf(sid *windows.SID) string {
	account, domain, _, err := sid.LookupAccount("")
	if err != nil {
		return sid.String()
	}
	if computer, _ := windows.ComputerName(); !strings.EqualFold(domain, computer) {
		account = domain + `\` + account
	}
	return plainUser(account)
}

// PIDNamespace names the space in which this process's pid counts: this host.
func PIDNamespace() uint64 {
	host, _ := os.Hostname()
	return hashOf(host)
}
