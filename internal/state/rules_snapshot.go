package state

import (
	"math"
	"strings"

	"google.golang.org/protobuf/proto"

	"chubby/internal/wire"
)

// rule writes a rule and all below it.
func (e *encoder) rule(r *rule) {
	if e.flag(r.acl != nil); r.acl != nil {
		e.acl(r.acl)
	}
	e.number(r.quota)
	e.count(r.children.Len())
	for name, child := range r.children.Scan {
		e.text(name)
		e.rule(child)
	}
}

// rule reads what encoder.rule wrote. Room is how much longer its path may get.
func (l *loader) rule(room int) *rule {
	r, last := &rule{}, ""
	if l.flag() {
		r.acl = l.acl()
	}
	r.quota = l.upTo(math.MaxUint64)
	for range l.each {
		name := l.text(wire.MaxNameBytes)
		if l.require(name > last && len(name) < room && !strings.Contains(name, "/"), "a rule has a bad name") {
			r.setChild(name, l.rule(room-1-len(name)))
		}
		last = name
	}
	return r
}

// rosterWithRules is for a backup of version 1 from a cell of version 2. Without the rules, a restore would open
// the paths that had one and no node, such as those of locks.
func (i *image) rosterWithRules() *wire.Roster {
	roster := proto.CloneOf(i.roster)
	i.Rules("/", func(r *wire.Rule) bool {
		roster.SavedRules = append(roster.SavedRules, r)
		return true
	})
	return roster
}

// takeSavedRules turns the machine from such a backup into one of version 2 again.
func (l *loader) takeSavedRules(saved []*wire.Rule) {
	if !l.require(saved[0].Path == "/" && saved[0].Acl != nil, "the root has no rule") {
		return
	}
	m := l.m
	m.version = wire.CellVersion2
	m.installRules(ruleSetOf(&rule{acl: m.share(saved[0].Acl)}))
	for _, r := range saved[1:] {
		var acl *ACL
		if r.Acl != nil {
			acl = m.share(r.Acl)
		}
		if l.require(isClean(r.Path) && r.Path != "/", "a rule has a bad path") {
			m.setRule(r.Path, acl, r.QuotaBytes)
		}
	}
	m.reviseAll()
}
