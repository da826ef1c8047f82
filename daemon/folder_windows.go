package daemon

import (
	"errors"
	"os"

	"golang.org/x/sys/windows"
)

// tryLock takes a lock that lasts until the file is closed or the process ends.
func tryLock(file *os.File) (busy bool, err error) {
	const flags = windows.LOCKFILE_EXCLUSIVE_LOCK | windows.LOCKFILE_FAIL_IMMEDIATELY
	err = windows.LockFileEx(windows.Handle(file.Fd()), flags, 0, 1, 0, new(windows.Overlapped))
	return errors.Is(err, windows.ERROR_LOCK_VIOLATION), err
}

// makePrivateDir opens a new folder to this user, the system and administrators alone.
// An existing one keeps its access list, which may name a service's account.
func makePrivateDir(dir string) error {
	if exists(dir) {
		return nil
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	user, err := windows.GetCurrentProcessToken().GetTokenUser()
	if err != nil {
		return err
	}
	descriptor, err := windows.SecurityDescriptorFromString("D:P(A;OICI;FA;;;SY)(A;OICI;FA;;;BA)(A;OICI;FA;;;" + user.User.Sid.String() + ")")
	if err != nil {
		return err
	}
	list, _, err := descriptor.DACL()
	if err != nil {
		return err
	}
	const what = windows.DACL_SECURITY_INFORMATION | windows.PROTECTED_DACL_SECURITY_INFORMATION
	return windows.SetNamedSecurityInfo(dir, windows.SE_FILE_OBJECT, what, nil, nil, list, nil)
}

// restrict leaves the access list as makePrivateDir found or made it.
func restrict(string, bool) {}

// syncDir has nothing to do: NTFS journals its folders, and Windows cannot flush one.
func syncDir(string) error { return nil }

// inheritOwner has nothing to do: new files inherit the folder's access list.
func inheritOwner(string) error { return nil }
