package state

import (
	"bytes"
	"flag"
	"io"
	"maps"
	"os"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"chubby/internal/wire"
)

// TestMain seeds the property tests. Pass -rapid.seed=0 for a random run.
func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1")
	_ = flag.Set("rapid.nofailfile", "true")
	os.Exit(m.Run())
}

func pick[T any](t *rapid.T, choices ...T) T { return rapid.SampledFrom(choices).Draw(t, "choice") }

// pickOrZero is pick for a list that may be empty.
func pickOrZero[T any](t *rapid.T, choices []T) (zero T) {
	if len(choices) == 0 {
		return zero
	}
	return pick(t, choices...)
}

func drawPath(t *rapid.T) string {
	return pick(t, "/a", "/a/b", "/a/c", "/a/b/c", "/b", "/b/a", "/a/b/c/d", "/")
}

func drawStep(t *rapid.T, m *Machine) *wire.Step {
	step := &wire.Step{
		Kind: pick(t, wire.Step_WRITE, wire.Step_CREATE, wire.Step_DELETE, wire.Step_MKDIR, wire.Step_SET_ACL, wire.Step_CHECK, wire.Step_CLOSE,
			wire.Step_CLEAR_ACL, wire.Step_SET_QUOTA),
		Path: drawPath(t), Data: []byte(pick(t, "", "x", "longer")),
		Replace: pick(t, true, false), Recursive: pick(t, true, false),
		Acl: &wire.AclChange{Write: &wire.Principals{Names: pick(t, []string{"*"}, []string{"*", "a"}, []string{"b"})}},
	}
	if step.Kind == wire.Step_SET_ACL {
		step.Acl.Read = &wire.Principals{Names: pick(t, []string{"*"}, []string{"a"}, []string{"b"}, nil)}
	}
	if step.Kind == wire.Step_SET_QUOTA {
		step.QuotaBytes = pick[uint64](t, 0, 500, 2000)
	}
	step.Ephemeral = step.Kind == wire.Step_CREATE && pick(t, true, false)
	if step.Kind == wire.Step_CREATE && !step.Replace && pick(t, false, false, true) {
		step.Sequence = new("s-")
	}
	if step.Kind == wire.Step_CLOSE {
		step.Instance = m.find(step.Path).node.stat().Instance
	}
	return step
}

func drawAcquire(t *rapid.T) *wire.Command {
	a := &wire.Acquire{Path: pick(t, "/l", "/a/b"), Shared: pick(t, true, false), Try: pick(t, false, false, true), LockDelayMs: pick[uint32](t, 0, 5)}
	if a.Shared {
		a.Limit = pick[uint32](t, 0, 2, 3, 1)
	}
	return acquireCommand(a)
}

// drawCommand draws a command that mostly makes sense in the machine's present state.
func drawCommand(t *rapid.T, m *Machine) *wire.Command {
	if len(m.sessions) < 3 {
		return openCommand(&wire.OpenSession{Principal: pick(t, "a", "b"), Admin: pick(t, true, true, false)})
	}
	s := m.sessions[pick(t, m.sessionLog.Keys()...)]
	open := slices.Sorted(maps.Keys(s.calls))
	request := pickOrZero(t, s.requests.Keys())
	c := &wire.Command{}
	switch pick(t, "acquire", "edit", "acquire", "edit", "chore", "release", "force", "note", "abandon", "expire", "close", "fail", "cache") {
	case "acquire":
		c = drawAcquire(t)
	case "edit":
		c = editCommand(rapid.SliceOfN(rapid.Custom(func(t *rapid.T) *wire.Step { return drawStep(t, m) }), 1, 3).Draw(t, "steps")...)
	case "release":
		c = releaseCommand(request)
	case "force":
		c.Op = &wire.Command_ForceRelease{ForceRelease: &wire.ForceRelease{Path: "/l"}}
	case "note":
		c.Op = &wire.Command_SetNote{SetNote: &wire.SetNote{Request: request, Note: []byte(pick(t, "x", "y"))}}
	case "abandon":
		c.Op = &wire.Command_Abandon{Abandon: &wire.Abandon{Seq: pickOrZero(t, open)}}
	case "expire":
		c.Op = &wire.Command_ExpireSession{ExpireSession: &wire.ExpireSession{Session: pick(t, m.sessionLog.Keys()...)}}
	case "close":
		c.Op = &wire.Command_CloseSession{}
	case "fail":
		return &wire.Command{Op: &wire.Command_EndSession{EndSession: &wire.EndSession{Session: s.id}}}
	case "cache":
		return &wire.Command{Op: &wire.Command_SetCaching{SetCaching: &wire.SetCaching{Sessions: []uint64{s.id}, Caching: !s.caching}}}
	case "chore":
		return pick(t, chores(m.Outstanding())...)
	}
	c.Session, c.Seq = s.id, pick(t, s.nextSeq, s.nextSeq, s.nextSeq+1, pickOrZero(t, open))
	c.Acks = pick(t, nil, []uint64{pickOrZero(t, open)})
	return c
}

// chores returns the commands that a master must propose by itself.
func chores(e *Effects) []*wire.Command {
	var list []*wire.Command
	for _, ref := range e.Forced {
		list = append(list, &wire.Command{Op: &wire.Command_Evict{Evict: ref.RequestRef}})
	}
	for _, d := range e.Delays {
		list = append(list, &wire.Command{Op: &wire.Command_EndDelay{EndDelay: &wire.EndDelay{Path: d.Path, Token: d.Token}}})
	}
	for _, orphan := range e.Orphans {
		list = append(list, &wire.Command{Op: &wire.Command_Sweep{Sweep: orphan}})
	}
	return append(list, &wire.Command{Op: &wire.Command_Thaw{}}, &wire.Command{Op: &wire.Command_Continue{}})
}

func TestInvariantsHoldAndNothingIsLeftBehind(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		m, lastToken, granted := New(), uint64(0), map[uint64]Reply{}
		for range 80 {
			for _, r := range apply(m, drawCommand(t, m)).Replies {
				if r.Result.Token == 0 || granted[r.Result.Token] == r {
					continue
				}
				if r.Result.Token <= lastToken {
					t.Fatalf("token %d was granted after %d", r.Result.Token, lastToken)
				}
				lastToken, granted[r.Result.Token] = r.Result.Token, r
			}
			audit(t, m)
		}
		for _, id := range m.sessionLog.Keys() {
			apply(m, &wire.Command{Op: &wire.Command_EndSession{EndSession: &wire.EndSession{Session: id}}})
		}
		apply(m, chores(m.Outstanding())...)
		if left := m.locks.Len() + m.requestLog.Len() + len(m.tokens) + m.ephemerals.Len() + m.orphans.Len(); left > 0 {
			t.Fatalf("with no session left there is still\n%s", indexes(m))
		}
	})
}

func TestRestoredMachineCarriesOnAlike(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		m, twin := New(), New()
		for range 80 {
			switch rapid.IntRange(0, 40).Draw(t, "event") {
			case 1, 2, 3, 4:
				twin = restore(t, encode(t, twin.Snapshot()))
			case 20:
				m.Reincarnate(founder, 500)
				twin.Reincarnate(founder, 500)
				audit(t, m)
			}
			c := drawCommand(t, m)
			if got, want := (renderer{}).effects(apply(twin, c)), (renderer{}).effects(apply(m, c)); !slices.Equal(got, want) {
				t.Fatalf("the effects are %q, and should be %q", got, want)
			}
		}
		if !bytes.Equal(peek(t, m), peek(t, twin)) {
			t.Fatal("the states differ")
		}
	})
}

func TestSnapshotIsUnaffectedByLaterCommands(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		m, taken := New(), map[io.WriterTo][]byte{}
		for i := range 80 {
			if apply(m, drawCommand(t, m)); i%7 == 0 {
				taken[m.Snapshot()] = peek(t, m)
			}
		}
		m.Reincarnate(founder, 0)
		for s, want := range taken {
			if !bytes.Equal(encode(t, s), want) {
				t.Fatal("a snapshot has changed")
			}
		}
	})
}

func TestCommandsApplyExactlyOnce(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		const calls = 12
		m := New()
		id := connect(m, "a").id
		results, writes, acked := map[uint64]*wire.Result{}, 0, map[uint64]bool{}
		for _, seq := range rapid.SliceOfN(rapid.Uint64Range(1, calls), 30, 60).Draw(t, "arrivals") {
			c := editCommand(writeStep("/f", nil))
			c.Session, c.Seq, c.Acks = id, seq, pick(t, nil, nil, []uint64{rapid.Uint64Range(1, calls).Draw(t, "ack")})
			for _, ack := range c.Acks {
				acked[ack] = true
			}
			e := apply(m, c)
			writes += len(e.Changes)
			if answered := len(e.Replies) == 1; answered == acked[seq] {
				t.Fatalf("call %d got %d replies; acknowledged: %v", seq, len(e.Replies), acked[seq])
			} else if answered {
				if was := results[seq]; was != nil && was != e.Replies[0].Result {
					t.Fatalf("call %d got %v, then %v", seq, was, e.Replies[0].Result)
				}
				results[seq] = e.Replies[0].Result
			}
		}
		if writes != len(results) {
			t.Fatalf("%d calls wrote %d times", len(results), writes)
		}
	})
}

// A watcher that applies every change to its own copy has the tree, and a failed edit leaves no trace.
func TestChangesDescribeTheTree(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		m := New()
		mirror := walk(m.root, "/")
		for range 80 {
			c, before := drawCommand(t, m), walk(m.root, "/")
			e := apply(m, c)
			if c.GetEdit() != nil && len(e.Replies) == 1 && e.Replies[0].Result.Error != nil && len(e.Changes) > 0 {
				t.Fatalf("a failed edit announced %v", e.Changes)
			}
			for _, change := range e.Changes {
				mirrorChange(t, mirror, change)
			}
			after := walk(m.root, "/")
			if !maps.EqualFunc(mirror, after, func(a, b [3]uint64) bool { return a[0] == b[0] }) {
				t.Fatalf("the watcher has %v, and the tree is %v", mirror, after)
			}
			if len(e.Changes) == 0 && !maps.Equal(before, after) {
				t.Fatalf("the tree went from %v to %v in silence", before, after)
			}
		}
	})
}

// walk returns the instance and generations of every node.
func walk(n *node, path string) map[string][3]uint64 {
	all := map[string][3]uint64{path: {n.instance, n.generation, n.aclGeneration}}
	if n.dir != nil {
		for name, child := range n.dir.children.Scan {
			maps.Copy(all, walk(child, wire.Join(path, name)))
		}
	}
	return all
}

func mirrorChange(t *rapid.T, mirror map[string][3]uint64, c Change) {
	switch known := mirror[c.Path][0]; {
	case c.Kind == wire.Event_LOCK, c.Kind == wire.Event_NONE, c.Kind == wire.Event_RESYNC, c.Kind == wire.Event_CHANGED && known == c.Instance:
	case c.Kind == wire.Event_CREATED && known == 0:
		mirror[c.Path] = [3]uint64{c.Instance}
	case c.Kind == wire.Event_DELETED && known == c.Instance:
		delete(mirror, c.Path)
	default:
		t.Fatalf("%v makes no sense after instance %d", c, known)
	}
	if c.Below != nil {
		for below := range c.Below {
			mirrorChange(t, mirror, below)
		}
	}
}
