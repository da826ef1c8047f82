package installer

import (
	"crypto/sha1" //nolint:gosec // Windows derives service SIDs with it
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"strings"
	"unicode/utf16"
	"unsafe"

	"golang.org/x/sys/windows"

	"chubby/internal/local"
	"chubby/internal/winfile"
	"chubby/internal/wire"
)

// serviceAccount is a virtual account: it has no password, and no rights but those given to it.
const serviceAccount = `NT SERVICE\` + serviceName

// serviceSID computes a service's SID, which Windows looks up only while the service exists.
func serviceSID(name string) string {
	text, _ := binary.Append(nil, binary.LittleEndian, utf16.Encode([]rune(strings.ToUpper(name))))
	sum := sha1.Sum(text) //nolint:gosec // as above
	sid := "S-1-5-80"
	for i := 0; i < len(sum); i += 4 {
		sid += fmt.Sprintf("-%d", binary.LittleEndian.Uint32(sum[i:]))
	}
	return sid
}

// addAccount adds the group that may use the named pipe. The service's own account comes with the service.
func (controlManager) addAccount(u *undo) error {
	const groupExists = windows.Errno(2223) // NERR_GroupExists
	api := windows.NewLazySystemDLL("netapi32.dll")
	group := struct{ name, comment *uint16 }{ // LOCALGROUP_INFO_1
		windows.StringToUTF16Ptr(local.ServiceGroup), windows.StringToUTF16Ptr("Users of the " + description),
	}
	result, _, _ := api.NewProc("NetLocalGroupAdd").Call(0, 1, uintptr(unsafe.Pointer(&group)), 0)
	if code := windows.Errno(result); code == groupExists || code == windows.ERROR_ALIAS_EXISTS {
		return nil
	} else if code != 0 {
		return fmt.Errorf("cannot add the local group %s: %w", local.ServiceGroup, code)
	}
	u.add(func() error {
		if result, _, _ := api.NewProc("NetLocalGroupDel").Call(0, uintptr(unsafe.Pointer(group.name))); result != 0 {
			return fmt.Errorf("cannot remove the local group %s: %w", local.ServiceGroup, windows.Errno(result))
		}
		return nil
	})
	return nil
}

func (controlManager) check(target Service) error { return checkOwners(target.DataDir) }

// checkOwners refuses a data folder that another user made or added to, as anyone can under ProgramData.
func checkOwners(dir string) error {
	return filepath.WalkDir(dir, func(path string, _ fs.DirEntry, _ error) error { return checkOwner(path) })
}

func checkOwner(path string) error {
	descriptor, err := windows.GetNamedSecurityInfo(path, windows.SE_FILE_OBJECT, windows.OWNER_SECURITY_INFORMATION)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return fmt.Errorf("cannot use %s: %w", path, err)
	}
	owner, _, err1 := descriptor.Owner()
	self, err2 := windows.GetCurrentProcessToken().GetTokenUser()
	if err := errors.Join(err1, err2); err != nil {
		return err
	}
	if owner != nil && (owner.IsWellKnown(windows.WinBuiltinAdministratorsSid) || owner.IsWellKnown(windows.WinLocalSystemSid) ||
		owner.Equals(self.User.Sid) || owner.String() == serviceSID(serviceName)) {
		return nil
	}
	return wire.Errorf(wire.Code_PERMISSION_DENIED, "%s belongs to another user, so it cannot be trusted; remove it, or choose another folder with --data", path)
}

// own leaves the folder to the system, administrators and the service. What it holds inherits that.
func (controlManager) own(dir string, u *undo) error {
	before, err := winfile.Access(dir)
	if err != nil {
		return err
	}
	u.add(func() error { return winfile.SetAccess(dir, before) })
	if err := winfile.KeepFor(dir, serviceSID(serviceName)); err != nil {
		return err
	}
	return checkOwners(dir) // again, since another user could add a file until now
}
