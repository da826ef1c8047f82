// Package winfile does for files on Windows what a mode does on Linux: it says who may use them.
package winfile

import (
	"fmt"

	"golang.org/x/sys/windows"
)

// KeepPrivate leaves a file, or a folder and what it holds, to this user, the system and administrators.
func KeepPrivate(path string) error {
	user, err := windows.GetCurrentProcessToken().GetTokenUser()
	if err != nil {
		return err
	}
	return KeepFor(path, user.User.Sid.String())
}

// KeepFor is KeepPrivate for the account with the given SID.
func KeepFor(path, sid string) error {
	descriptor, err := windows.SecurityDescriptorFromString("D:P(A;OICI;FA;;;SY)(A;OICI;FA;;;BA)(A;OICI;FA;;;" + sid + ")")
	if err != nil {
		return err
	}
	return SetAccess(path, descriptor)
}

// Access returns a file's access list, as SetAccess takes it.
func Access(path string) (*windows.SECURITY_DESCRIPTOR, error) {
	descriptor, err := windows.GetNamedSecurityInfo(path, windows.SE_FILE_OBJECT, windows.DACL_SECURITY_INFORMATION)
	if err != nil {
		return nil, fmt.Errorf("cannot tell who may use %s: %w", path, err)
	}
	return descriptor, nil
}

// Inherits reports whether an access list takes entries from the folder above.
func Inherits(descriptor *windows.SECURITY_DESCRIPTOR) bool {
	control, _, _ := descriptor.Control() // fails only for a descriptor that the system did not make
	return control&windows.SE_DACL_PROTECTED == 0
}

// SetAccess replaces a file's access list.
func SetAccess(path string, descriptor *windows.SECURITY_DESCRIPTOR) error {
	what := windows.SECURITY_INFORMATION(windows.PROTECTED_DACL_SECURITY_INFORMATION)
	if Inherits(descriptor) {
		what = windows.UNPROTECTED_DACL_SECURITY_INFORMATION
	}
	list, _, err := descriptor.DACL()
	if err == nil {
		err = windows.SetNamedSecurityInfo(path, windows.SE_FILE_OBJECT, what|windows.DACL_SECURITY_INFORMATION, nil, nil, list, nil)
	}
	if err != nil {
		return fmt.Errorf("cannot set who may use %s: %w", path, err)
	}
	return nil
}
