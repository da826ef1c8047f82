package wire

import (
	"slices"
	"strings"
)

// Admits reports whether an access list takes in a principal.
func Admits(list []string, principal string) bool {
	at := strings.LastIndexByte(principal, '@') // a user's name may contain @, and a member's cannot
	return slices.ContainsFunc(list, func(pattern string) bool {
		if pattern == "*" || pattern == principal {
			return true
		}
		if at < 0 {
			return false
		}
		user, anyMember := strings.CutSuffix(pattern, "@*")
		member, anyUser := strings.CutPrefix(pattern, "*@")
		return anyMember && (user == "*" || user == principal[:at]) || anyUser && member == principal[at+1:]
	})
}

// AdmitsSomeUserOf reports whether an access list takes in any principal of a member's host.
func AdmitsSomeUserOf(list []string, member string) bool {
	return slices.ContainsFunc(list, func(pattern string) bool {
		at := strings.LastIndexByte(pattern, '@')
		return pattern == "*" || at >= 0 && (pattern[at+1:] == "*" || pattern[at+1:] == member)
	})
}

// Denied is the error of a principal that is not on one of a path's lists: read, write or admin. It does not
// say whose list that is, since that would tell what exists.
func Denied(principal, list, path string) *Error {
	return Errorf(Code_PERMISSION_DENIED, "%q has no %s permission for %q; ask an administrator to add it to the %s list", principal, list, path, list)
}

// Revision changes whenever anything in a node's stat or contents does, and never repeats. It is 0 for nil.
func (s *Stat) Revision() uint64 { return max(s.GetGeneration(), s.GetAclGeneration()) }
