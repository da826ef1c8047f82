package main

import (
	"slices"
	"strings"

	"chubby/internal/local"
)

// withSystemSpellings adds CORP\Alice@* to a list that has corp\alice@*. Windows ignores case and
// the cell does not, so the entry as typed would match none of that account's programs. That
// entry is kept too, since it may mean a user on Linux. self is the caller's principal, which names
// this member.
func withSystemSpellings(list []string, self string) []string {
	_, ownMember, _ := strings.Cut(self, "@")
	for _, entry := range list {
		typed, member, isUser := strings.Cut(entry, "@")
		if ownMember != "" && strings.EqualFold(member, ownMember) {
			member = ownMember
		}
		// This host cannot look up another member's local accounts. It can look up a domain's.
		if !isUser || member != "*" && member != ownMember && !strings.Contains(typed, `\`) {
			continue
		}
		user := typed
		if typed != "*" {
			user = local.UserNamed(typed)
		}
		switch spelled := user + "@" + member; {
		case user == "" || slices.Contains(list, spelled):
		case strings.EqualFold(user, typed):
			notef("added %s, which is how this host spells %s", spelled, entry)
			list = append(list, spelled)
		default: // as for the COMPUTER\name that whoami prints; the bare name may be others' too
			notef("%s does not match this host's account of that name, whose principal is %s", entry, spelled)
		}
	}
	return list
}
