package main

import (
	"context"
	"net"
	"slices"
	"strings"
	"time"

	"chubby/client"
)

// removeMember also warns of credentials files that name none of the remaining members. A program that is
// connected learns new addresses from the cell, so nobody would notice until it restarted.
func removeMember(s *client.Session, ctx context.Context, name string) error {
	// Ask before the removal, since this session may run through the member that is removed.
	credentials, err := s.Credentials(ctx)
	if err != nil {
		return err
	}
	status, err := client.Status(ctx, clientOptions())
	if err != nil {
		return err
	}
	rules, err := s.Rules(ctx, "/")
	if err != nil && !hasNoRules(err) {
		return err
	}
	if err := s.RemoveMember(ctx, name); err != nil {
		return err
	}
	var remaining []string
	for _, m := range status.Members {
		if m.Name != name && m.Id != name {
			remaining = append(remaining, m.Address)
		} else {
			noteRulesNaming(m.Name, rules)
		}
	}
	if names := unusableCredentials(ctx, credentials, remaining); len(names) > 0 {
		notef("credentials that name no remaining member, and so cannot connect: %s; issue them again (--address takes a DNS name that outlives the members), or set CHUBBY_CELL beside them",
			strings.Join(names, ", "))
	}
	return nil
}

// unusableCredentials returns the names of the credentials none of whose addresses is that of a member.
func unusableCredentials(ctx context.Context, credentials []client.Credential, members []string) (names []string) {
	ctx, cancel := context.WithTimeout(ctx, 3*time.Second)
	defer cancel()
	resolved := map[string][]string{}
	spellings := func(address string) []string {
		if resolved[address] == nil {
			resolved[address] = []string{address}
			host, port, _ := net.SplitHostPort(address)
			ips, _ := net.DefaultResolver.LookupHost(ctx, host) // a name that is not found leads to no member
			for _, ip := range ips {
				resolved[address] = append(resolved[address], net.JoinHostPort(ip, port))
			}
		}
		return resolved[address]
	}
	alive := map[string]bool{}
	for _, member := range members {
		for _, address := range spellings(member) {
			alive[address] = true
		}
	}
	leadsToAMember := func(address string) bool {
		return alive[address] || slices.ContainsFunc(spellings(address), func(a string) bool { return alive[a] })
	}
	for _, c := range credentials {
		if len(c.Addresses) > 0 && !slices.ContainsFunc(c.Addresses, leadsToAMember) {
			names = append(names, c.Name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}
