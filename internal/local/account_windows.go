package local

import (
	"errors"

	"golang.org/x/sys/windows"
)

// lookupGroup prefers this computer's own group. Windows tries a bare name as that of the computer
// and of each domain first, and ends with the domains' accounts. So on a computer named CHUBBY the
// bare name shuts the group out, and where the group is missing it could let a domain's user in.
func lookupGroup(name string) (*windows.SID, error) {
	computer, err := windows.ComputerName()
	if err != nil {
		return nil, err
	}
	if sid, _, kind, err := windows.LookupSID("", computer+`\`+name); err == nil && kind != windows.SidTypeDomain {
		return sid, nil
	}
	// Built-in groups, DOMAIN\name, and the local groups of a domain controller are found here.
	sid, _, kind, err := windows.LookupSID("", name)
	if err == nil && (kind == windows.SidTypeDomain || name == ServiceGroup && kind != windows.SidTypeAlias) {
		return nil, errors.New("no local group has that name")
	}
	return sid, err
}

// UserNamed returns Peer.User for the account that this system takes a name to mean, or "" if it
// knows none. Windows ignores case, and also takes COMPUTER\name.
func UserNamed(name string) string {
	sid, _, kind, err := windows.LookupSID("", name)
	if err != nil || kind == windows.SidTypeDomain {
		return ""
	}
	return nameOf(sid)
}
