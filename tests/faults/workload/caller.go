package workload

import (
	"cmp"
	"path"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"chubby/client"
	"chubby/internal/testkit/driver"
	"chubby/internal/wire"
	. "chubby/tests/faults/history" //nolint:staticcheck // its verbs are this package's vocabulary
)

// sessionTimeoutMs bounds the calls that have no timeout of their own, which in Python is all but locks.
const sessionTimeoutMs = 2000

// Caller is a program with at most one session at a time. No call may overlap a Connect.
type Caller interface {
	Call(Request) Reply
}

// Through returns the Caller for the driver of any language.
func Through(send func(driver.Request) driver.Reply) Caller { return &translator{send: send} }

// InProcess returns the Caller for a Go client in this process.
func InProcess(options client.Options, now func() time.Duration) Caller {
	return Through((&driver.Go{Options: options, Now: now}).Call)
}

// translator turns the history's verbs into a driver's calls, and their results back.
type translator struct {
	send func(driver.Request) driver.Reply

	// The driver's IDs of what is open.
	session, watch, follower int
	holds                    sync.Map // by token
	handles                  sync.Map // by the value that the file was created with
}

func (t *translator) Call(q Request) Reply {
	if q.Verb == Poll {
		return t.poll()
	}
	got := t.send(t.request(q))
	r := Reply{Begin: got.Begin, End: got.End, Code: got.Status}
	if r.OK() {
		t.takeResults(q, got, &r)
	}
	return r
}

// callsOnAPath are the verbs whose call has no other argument.
var callsOnAPath = map[Verb]string{
	Read: "session.read_with_stat", Peek: "session.read_cached", List: "session.list",
	Holders: "session.holders", Waiters: "session.waiters", Force: "session.force_release",
	ReadTree: "session.read_tree", FollowTree: "session.follow_tree",
}

func (t *translator) request(q Request) driver.Request {
	call := func(on int, do string, optional ...any) driver.Request {
		return driver.Request{On: on, Do: do, Fields: driver.Fields{}.WithNonZero(optional...).WithNonZero("wait_ms", q.TimeoutMs)}
	}
	switch q.Verb {
	case Connect:
		return call(0, "connect", "lease_ms", q.Number, "grace_ms", q.DelayMs, "no_cache", q.Value != Cached, "timeout_ms", sessionTimeoutMs)
	case Close:
		return call(t.session, "session.close")
	case State:
		return call(t.session, "session.state")
	case Expire:
		return call(t.session, "session.expire_session", "id", uint64(q.Number))
	case Write:
		return call(t.session, "session.write", "path", q.Path, "data", q.Value, "if_generation", condition(q), "sequencer", q.Sequencer)
	case Commit:
		commit := call(t.session, "session.transaction")
		commit.Steps = []driver.Step{
			{Do: "write", Fields: driver.Fields{}.With("path", Sibling(q.Path), "data", q.Value)}, // first, so that a conflict must undo it
			{Do: "write", Fields: driver.Fields{}.WithNonZero("path", q.Path, "data", q.Value, "if_generation", condition(q))},
		}
		if q.Limit > 0 {
			ballast := driver.Fields{}.With("path", path.Join(q.Path, "../..", Ballast), "data", strings.Repeat("x", q.Limit))
			commit.Steps = slices.Insert(commit.Steps, 1, driver.Step{Do: "write", Fields: ballast})
		}
		return commit
	case Copy:
		return call(t.follower, "treefollower.get")
	case Delete:
		return call(t.session, "session.delete", "path", q.Path, "recursive", true)
	case Create:
		return call(t.session, "session.create", "path", q.Path, "data", q.Value, "ephemeral", true, "replace", true)
	case Drop:
		return call(idOf(&t.handles, q.Value), "handle.close")
	case Watch:
		return call(t.session, "session.watch", "path", q.Path, "recursive", true)
	case Lock:
		bound := "wait_ms"
		if q.Number&Cancel != 0 && q.TimeoutMs > 0 {
			bound = "cancel_ms"
		}
		return driver.Request{On: t.session, Do: "session.lock", Fields: driver.Fields{}.With(bound, q.TimeoutMs).WithNonZero(
			"path", q.Path, "note", q.Value, "shared", q.Limit != 0, "limit", max(q.Limit, 0), "lock_delay_ms", q.DelayMs, "linger", q.Number&Linger != 0)}
	case Valid:
		return call(idOf(&t.holds, q.Number), "hold.state")
	case Release:
		return call(idOf(&t.holds, q.Number), "hold.release")
	case Check:
		return call(t.session, "session.check", "sequencer", q.Sequencer)
	}
	return call(t.session, callsOnAPath[q.Verb], "path", q.Path)
}

// condition returns a write's if_generation. It is text, since "0" is a condition and "" is none.
func condition(q Request) string {
	if q.Number == Any {
		return ""
	}
	return strconv.FormatInt(q.Number, 10)
}

func idOf(objects *sync.Map, key any) int {
	id, _ := objects.Load(key)
	return id.(int)
}

// takeResults fills in the reply to a call that has succeeded.
func (t *translator) takeResults(q Request, got driver.Reply, r *Reply) {
	switch q.Verb {
	case Connect:
		t.session, r.Result = got.ID, int64(got.Number("session"))
	case State:
		if r.Text = got.Text("state"); got.Flag("dropped") {
			r.Text = Dropped
		}
	case Read, Peek, Write:
		r.Result, r.Text = int64(got.Number("generation")), got.Text("data")
		if q.Verb == Peek && !got.Flag("hit") {
			r.Code = wire.Code_TIMEOUT
		}
	case Commit:
		generations := got.All("generation")
		r.Result, _ = strconv.ParseInt(generations[len(generations)-1], 10, 64)
	case FollowTree:
		t.follower = got.ID
	case ReadTree, Copy:
		r.Result, r.Items = int64(got.Number("revision")), treeItems(got.All("path"), got.All("data"))
	case List:
		r.Items = got.All("names")
	case Create:
		t.handles.Store(q.Value, got.ID)
	case Watch:
		t.watch = got.ID
	case Lock:
		r.Result, r.Text = int64(got.Number("token")), got.Text("sequencer")
		t.holds.Store(r.Result, got.ID)
	case Valid:
		if !got.Flag("valid") && got.Number("remaining_ns") == 0 {
			r.Code = wire.Code_LOCK_LOST
		}
	case Holders, Waiters:
		broken := got.All("broken")
		for i, note := range got.All("note") {
			if broken[i] == "false" {
				r.Items = append(r.Items, note)
			}
		}
	}
}

// poll takes the watch's events until none is queued.
func (t *translator) poll() (r Reply) {
	for {
		got := t.send(driver.Request{On: t.watch, Do: "watch.get", Fields: driver.Fields{}.With("wait_ms", "0")})
		r.Begin, r.End = cmp.Or(r.Begin, got.Begin), got.End
		if got.Status != wire.Code_OK {
			return r
		}
		switch got.Text("kind") {
		case "resync":
			r.Items = append(r.Items, Resync)
		case "created", "changed", "deleted":
			r.Items = append(r.Items, got.Text("path"))
		}
	}
}
