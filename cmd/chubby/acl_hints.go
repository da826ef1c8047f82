package main

import (
	"context"
	"slices"
	"strings"
	"sync"

	"chubby/client"
	"chubby/internal/wire"
)

// noteStrangers names the entries that match nobody, as far as the caller may know. That is no error, since a rule
// may well be set before its credentials are issued or its host joins. For the same reason a failed look-up says nothing.
func noteStrangers(ctx context.Context, s *client.Session, acl client.ACL) {
	entries := slices.Concat(acl.Read, acl.Write, acl.Admin)
	slices.Sort(entries)
	members := sync.OnceValue(func() *client.CellStatus {
		status, _ := client.Status(ctx, clientOptions())
		return status
	})
	credentials := sync.OnceValues(func() ([]client.Credential, error) { return s.Credentials(ctx) })
	for _, entry := range slices.Compact(entries) {
		at := strings.LastIndexByte(entry, '@')
		switch name := entry[at+1:]; {
		case name == "*":
		case at >= 0:
			if status := members(); status.GetQuorum() && !slices.ContainsFunc(status.Members, func(m *wire.MemberStatus) bool { return m.Name == name }) {
				notef("%q matches nobody yet: the cell has no member %q%s", entry, name, commaHint(entry))
			}
		case s.IsAdmin():
			if all, err := credentials(); err == nil && !slices.ContainsFunc(all, func(c client.Credential) bool { return c.Name == name }) {
				notef("%q matches nobody yet: no credentials have that name%s", entry, commaHint(entry))
			}
		case commaHint(entry) != "":
			notef("%q is taken as one name%s", entry, commaHint(entry))
		}
	}
}

func commaHint(entry string) string {
	if strings.Contains(entry, " ") {
		return "; put commas between several"
	}
	return ""
}
