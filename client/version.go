package client

import (
	"context"
	"math"
	"slices"

	"chubby/internal/wire"
)

// needs returns the cell version that a call needs.
func (c *call) needs() uint32 {
	if c.query != nil {
		return c.query.Needs()
	}
	return c.command.Needs()
}

// withholds reports whether the master must not see a call. One of version 1 would skip a field that it
// does not know, such as a write's condition, and do the rest. Later ones refuse the call themselves.
func (s *Session) withholds(c *call) bool {
	return s.newestVersion == wire.CellVersion1 && c.needs() > wire.CellVersion1
}

// sendCall sends a call that has its number. In place of one that is withheld goes one that any master
// refuses, so that the answer takes the usual way.
func (s *Session) sendCall(c *call) {
	switch c.withheld = s.withholds(c); {
	case c.withheld && c.query != nil:
		s.send(queryMessage(&wire.Query{Id: c.number, Kind: math.MaxInt32, Path: "/"}))
	case c.withheld:
		s.send(commandMessage(&wire.Command{Seq: c.number}))
	case c.query != nil:
		s.send(queryMessage(c.query))
	default:
		s.send(commandMessage(c.command))
	}
}

// tooOld is the error of a call that was withheld. It names the replicas to upgrade, as a later master would.
func (s *Session) tooOld(ctx context.Context, c *call) error {
	status, _ := askStatus(ctx, &s.opts, s.endpoints) // the error will do without the names
	var outdated []string
	for _, m := range status.GetMembers() {
		if m.Role != "agent" && m.Version < c.needs() {
			outdated = append(outdated, m.Name)
		}
	}
	err := wire.TooOld(c.needs(), outdated)
	if len(outdated) > 0 && !slices.ContainsFunc(status.Members, func(m *wire.MemberStatus) bool { return m.Version != 0 }) {
		err.Message += "; a member of version 1 has answered, and cannot tell which of them are done"
	}
	return err
}
