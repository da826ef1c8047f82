package state

import (
	"bytes"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"chubby/internal/wire"
)

// tester is what testing.T, testing.B and rapid.T have in common.
type tester interface {
	Helper()
	Fatalf(format string, args ...any)
}

var founder = &wire.Member{Id: "m1", Name: "one"}

func apply(m *Machine, commands ...*wire.Command) *Effects {
	return m.Apply(m.Index()+1, 1, &wire.Batch{Term: 1, Commands: commands})
}

// atVersion makes a new machine one of an earlier version.
func atVersion(m *Machine, version uint32) *Machine {
	m.version = version
	return m
}

func openCommand(info *wire.OpenSession) *wire.Command {
	return &wire.Command{Op: &wire.Command_OpenSession{OpenSession: info}}
}

func editCommand(steps ...*wire.Step) *wire.Command {
	return &wire.Command{Op: &wire.Command_Edit{Edit: &wire.Edit{Steps: steps}}}
}

func acquireCommand(a *wire.Acquire) *wire.Command {
	return &wire.Command{Op: &wire.Command_Acquire{Acquire: a}}
}

func releaseCommand(request uint64) *wire.Command {
	return &wire.Command{Op: &wire.Command_Release{Release: &wire.Release{Request: request}}}
}

func writeStep(path string, data []byte) *wire.Step {
	return &wire.Step{Kind: wire.Step_WRITE, Path: path, Data: data}
}

// client numbers its commands, and acknowledges each result with the next command.
type client struct {
	m    *Machine
	id   uint64
	seq  uint64
	acks []uint64
}

func connect(m *Machine, principal string) *client {
	return &client{m: m, id: apply(m, openCommand(&wire.OpenSession{Principal: principal})).Opened[0]}
}

// call returns nil for a command that is pending.
func (c *client) call(command *wire.Command) *wire.Result {
	c.seq++
	command.Session, command.Seq, command.Acks, c.acks = c.id, c.seq, c.acks, nil
	var result *wire.Result
	for _, r := range apply(c.m, command).Replies {
		if r.Session == c.id {
			c.acks = append(c.acks, r.Seq)
			if r.Seq == c.seq {
				result = r.Result
			}
		}
	}
	return result
}

func wantCode(t tester, result *wire.Result, want wire.Code) {
	t.Helper()
	if result == nil || result.Error.GetCode() != want {
		t.Fatalf("got the result %v, want %v", result, want)
	}
}

func encode(t tester, s io.WriterTo) []byte {
	t.Helper()
	var b bytes.Buffer
	if n, err := s.WriteTo(&b); err != nil || n != int64(b.Len()) {
		t.Fatalf("WriteTo = %d, %v after writing %d bytes", n, err, b.Len())
	}
	return b.Bytes()
}

func restore(t tester, b []byte) *Machine {
	t.Helper()
	m, err := Restore(bytes.NewReader(b))
	if err != nil {
		t.Fatalf("Restore: %v", err)
	}
	return m
}

// peek encodes the state without starting an epoch, which would hide faults of writing in place.
func peek(t tester, m *Machine) []byte { return encode(t, snapshot{&m.image, m.version}) }

// audit checks the rules of locks, and that the indexes are those that the image gives afresh.
func audit(t tester, m *Machine) {
	t.Helper()
	for _, l := range m.locks.Scan {
		auditLock(t, m, l)
	}
	if !m.since(wire.CellVersion2) {
		auditMixed(t, m.root)
	}
	auditSizes(t, m.root, "/")
	stored := peek(t, m)
	fresh := restore(t, stored)
	if !bytes.Equal(peek(t, fresh), stored) {
		t.Fatalf("a restored machine gives another snapshot")
	}
	if got, want := indexes(m), indexes(fresh); got != want {
		t.Fatalf("the indexes are\n%s\nand should be\n%s", got, want)
	}
}

func auditMixed(t tester, n *node) {
	t.Helper()
	for name, child := range n.dir.children.Scan {
		if !n.dir.mixed && (child.acl != n.acl || child.isMixed()) {
			t.Fatalf("the parent of %q is not marked as mixed", name)
		}
		if child.dir != nil {
			auditMixed(t, child)
		}
	}
}

func auditSizes(t tester, n *node, path string) {
	t.Helper()
	var below size
	for name, child := range n.dir.children.Scan {
		if below.add(child.size(wire.Join(path, name)), +1); child.dir != nil {
			auditSizes(t, child, wire.Join(path, name))
		}
	}
	if below != n.dir.below {
		t.Fatalf("%s is taken to hold %+v, and holds %+v", path, n.dir.below, below)
	}
}

func auditLock(t tester, m *Machine, l *lock) {
	t.Helper()
	queue := l.queue.Values()
	compatible := func(holders []*request) bool {
		return len(holders) <= 1 || !slices.ContainsFunc(holders, func(r *request) bool {
			return !r.shared || r.limit > 0 && len(holders) > int(r.limit)
		})
	}
	switch {
	case len(queue) == 0:
		t.Fatalf("the unused lock %s takes space", l.path)
	case !compatible(queue[:l.holders]):
		t.Fatalf("the holders of %s conflict", l.path)
	case !m.frozen && m.backlog.Len() == 0 && l.holders < len(queue) && compatible(queue[:l.holders+1]):
		t.Fatalf("the first waiter for %s could hold it", l.path)
	case m.frozen && l.holders > 0:
		t.Fatalf("%s is held in a frozen cell", l.path)
	}
	for i, r := range queue {
		if (r.phase == waiting) != (i >= l.holders) || 0 < i && i < l.holders && r.token <= queue[i-1].token {
			t.Fatalf("request %d overtook another for %s", r.number, l.path)
		}
		if r.phase == waiting && r.owner.expiring && m.backlog.Len() == 0 {
			t.Fatalf("an expiring session waits for %s", l.path)
		}
	}
}

func indexes(m *Machine) string {
	var b strings.Builder
	fmt.Fprintln(&b, m.Stats(), slices.Sorted(maps.Keys(m.tokens)), slices.Sorted(maps.Keys(m.revoked)), m.usage.longLockBytesAt)
	for _, id := range slices.Sorted(maps.Keys(m.sessions)) {
		s := m.sessions[id]
		fmt.Fprintln(&b, id, s.holds, s.waits, s.files, s.requests.Keys(), m.ForcedRequests(id), s.replyBytes, s.ending)
	}
	for path, l := range m.locks.Scan {
		fmt.Fprintln(&b, path, l.queue.Keys(), l.holders, l.delays, l.limits.Keys(), l.limits.Values())
	}
	for _, key := range slices.Sorted(maps.Keys(m.acls)) {
		fmt.Fprintf(&b, "%q %d\n", key, m.acls[key].users)
	}
	for _, e := range m.ephemerals.Items() {
		fmt.Fprintln(&b, *e)
	}
	return b.String()
}
