package main

import (
	"slices"
	"strings"

	"chubby/client"
)

// noteRulesNaming is for a member that has been removed. Whichever host next joins under its name gets all that
// the rules give to its users.
func noteRulesNaming(member string, rules []client.Rule) {
	const shown = 20
	var paths []string
	for _, r := range rules {
		if slices.ContainsFunc(slices.Concat(r.Read, r.Write, r.Admin), func(entry string) bool { return strings.HasSuffix(entry, "@"+member) }) {
			paths = append(paths, r.Path)
		}
	}
	if more := len(paths) - shown; more > 0 {
		paths = append(paths[:shown], "and "+count(more, "other")+" that `chubby acl --all` shows")
	}
	if len(paths) > 0 {
		notef("rules that still name users of %s, and would trust a new member of that name: %s; change them with `chubby acl`", member, strings.Join(paths, ", "))
	}
}
