package local

import (
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/windows"
)

// The system's thread pool does the waiting, many handles to a thread.
var (
	kernel32       = windows.NewLazySystemDLL("kernel32.dll")
	registerWait   = kernel32.NewProc("RegisterWaitForSingleObject")
	unregisterWait = kernel32.NewProc("UnregisterWaitEx")

	lastWaitKey atomic.Uintptr
	waits       sync.Map // from a key to the channel that its process's death closes
	onDeath     = sync.OnceValue(func() uintptr {
		return windows.NewCallback(func(key, _ uintptr) uintptr {
			if died, ok := waits.LoadAndDelete(key); ok {
				close(died.(chan struct{}))
			}
			return 0
		})
	})
)

// Process refers to one process. Unlike a pid, it cannot come to mean a later one.
type Process struct {
	handle, wait windows.Handle
	key          uintptr
	died, closed chan struct{}
	close        sync.Once
}

func openProcess(pid uint32) *Process {
	const executeOnlyOnce = 0x8
	handle, err := windows.OpenProcess(windows.SYNCHRONIZE, false, pid)
	if err != nil {
		return nil
	}
	p := &Process{handle: handle, key: lastWaitKey.Add(1), died: make(chan struct{}), closed: make(chan struct{})}
	waits.Store(p.key, p.died)
	if ok, _, _ := registerWait.Call(uintptr(unsafe.Pointer(&p.wait)), uintptr(handle), onDeath(), p.key, windows.INFINITE, executeOnlyOnce); ok == 0 {
		waits.Delete(p.key)
		_ = windows.CloseHandle(handle)
		return nil
	}
	return p
}

var waiters struct {
	sync.Mutex
	admitted []string // SIDs
}

// letWait gives an account the right to wait for this process's end, and no other. Without it,
// an unprivileged daemon cannot open the processes of other users.
func letWait(account *windows.SID) error {
	waiters.Lock()
	defer waiters.Unlock()
	if slices.Contains(waiters.admitted, account.String()) {
		return nil
	}
	waiters.admitted = append(waiters.admitted, account.String())
	descriptor, err := windows.GetSecurityInfo(windows.CurrentProcess(), windows.SE_KERNEL_OBJECT, windows.DACL_SECURITY_INFORMATION)
	if err != nil {
		return err
	}
	list, _, err := descriptor.DACL()
	if err != nil || list == nil { // without a list, the process is open to all
		return err
	}
	var pinner runtime.Pinner // the entry holds the SID's address as a number
	defer pinner.Unpin()
	pinner.Pin(account)
	list, err = windows.ACLFromEntries([]windows.EXPLICIT_ACCESS{{
		AccessPermissions: windows.SYNCHRONIZE, AccessMode: windows.GRANT_ACCESS,
		Trustee: windows.TRUSTEE{TrusteeForm: windows.TRUSTEE_IS_SID, TrusteeValue: windows.TrusteeValueFromSID(account)},
	}}, list)
	if err != nil {
		return err
	}
	return windows.SetSecurityInfo(windows.CurrentProcess(), windows.SE_KERNEL_OBJECT, windows.DACL_SECURITY_INFORMATION, nil, nil, list, nil)
}

// Wait returns true once the process has ended, and false if Close came first. It occupies no thread.
func (p *Process) Wait() (dead bool) {
	select {
	case <-p.died:
		return true
	case <-p.closed:
		return false
	}
}

// Close lets go of the process and ends Wait. It accepts nil, and may be repeated.
func (p *Process) Close() {
	if p == nil {
		return
	}
	p.close.Do(func() {
		close(p.closed)
		waits.Delete(p.key)
		_, _, _ = unregisterWait.Call(uintptr(p.wait), uintptr(windows.InvalidHandle)) // waits for a running callback
		_ = windows.CloseHandle(p.handle)
	})
}
