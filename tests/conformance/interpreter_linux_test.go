package conformance

import (
	"bufio"
	"context"
	"fmt"
	"os"
	"strings"
	"sync"

	"chubby/client"
	"chubby/internal/wire"
)

// opened has the Go interpreter's objects, by the id of the request that opened each.
var opened sync.Map

type session struct {
	*client.Session
	states chan client.State
}

// request is one call in the Go interpreter.
type request struct {
	fields
	steps []fields
	reply strings.Builder
}

// interpret serves requests until the input ends.
func interpret() {
	input := bufio.NewScanner(os.Stdin)
	input.Buffer(nil, maxLineBytes)
	for input.Scan() {
		parts := strings.Split(input.Text(), " ; ")
		q := &request{fields: parseFields(parts[0])}
		for _, part := range parts[1:] {
			q.steps = append(q.steps, parseFields(part))
		}
		go q.serve()
	}
}

func (q *request) serve() {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	opened.Store("cancel "+q.field("id"), cancel)
	if wait := q.duration("wait_ms"); wait > 0 {
		ctx, cancel = context.WithTimeout(ctx, wait)
		defer cancel()
	}
	err := q.perform(ctx)
	q.put("id", q.field("id"), "status", int(wire.CodeOf(err)), "detail", err)
	fmt.Println(q.reply.String())
}

func (q *request) perform(ctx context.Context) error {
	on, _ := opened.Load(q.field("on"))
	switch q.field("do") {
	case "connect":
		return q.connect(ctx)
	case "hold.cancel":
		cancel, _ := opened.Load("cancel " + q.field("on"))
		cancel.(context.CancelFunc)()
		return nil
	}
	switch on := on.(type) {
	case *session:
		return q.onSession(ctx, on)
	case *client.Hold:
		return q.onHold(ctx, on)
	case *client.Handle:
		return q.onHandle(ctx, on)
	}
	return q.onWatcher(ctx, on)
}

func (q *request) connect(ctx context.Context) (err error) {
	s := &session{states: make(chan client.State, 64)}
	s.Session, err = client.Connect(ctx, client.Options{
		Cell: q.field("cell"), Credentials: q.field("credentials"), NoCache: q.flag("no_cache"),
		Lease: q.duration("lease_ms"), Timeout: q.duration("timeout_ms"), Grace: q.duration("grace_ms"),
		OnState: func(state client.State) { s.states <- state },
	})
	if q.keep(s, err) == nil {
		q.put("session", s.ID(), "principal", s.Principal())
	}
	return err
}

func (q *request) onSession(ctx context.Context, s *session) error {
	switch q.field("do") {
	case "session.state":
		q.put("state", s.State())
	case "session.next_state":
		q.put("state", <-s.states)
	case "session.close":
		return s.Close()
	case "session.expire":
		return s.ExpireSession(ctx, q.number("session"))
	case "session.lock":
		return q.keepHold(s.Lock(ctx, q.path(), q.lockOptions()))
	case "session.holders":
		return q.putRequests(s.Holders(ctx, q.path()))
	case "session.waiters":
		return q.putRequests(s.Waiters(ctx, q.path()))
	case "session.check":
		token, err := s.Check(ctx, q.field("sequencer"), client.CheckOptions{Path: q.path(), Exclusive: q.flag("exclusive")})
		q.put("token", token)
		return err
	case "session.force_release":
		count, err := s.ForceRelease(ctx, q.path())
		q.put("count", count)
		return err
	case "session.watch":
		return q.keep(s.Watch(ctx, q.path(), q.flag("recursive")))
	case "session.follow":
		return q.keep(s.Follow(ctx, q.path()))
	default:
		return q.onFiles(ctx, s)
	}
	return nil
}

func (q *request) onFiles(ctx context.Context, s *session) error {
	switch q.field("do") {
	case "session.read", "session.read_with_stat":
		return q.putData(s.Read(ctx, q.path()))
	case "session.stat":
		return q.putStat(s.Stat(ctx, q.path()))
	case "session.exists":
		exists, err := s.Exists(ctx, q.path())
		q.put("exists", exists)
		return err
	case "session.write":
		return q.putStat(s.Write(ctx, q.path(), q.data(), q.writeOptions()))
	case "session.list":
		names, err := s.List(ctx, q.path())
		q.putEach("names", names)
		return err
	case "session.mkdir":
		return s.Mkdir(ctx, q.path())
	case "session.delete":
		options := client.DeleteOptions{Recursive: q.flag("recursive"), IfGeneration: q.generation(), Sequencer: q.field("sequencer")}
		return s.Delete(ctx, q.path(), options)
	case "session.transaction":
		return q.commit(ctx, s)
	case "session.create":
		return q.keepHandle(s.Create(ctx, q.path(), q.data(), client.CreateOptions{Ephemeral: q.flag("ephemeral"), Replace: q.flag("replace")}))
	case "session.open":
		return q.keepHandle(s.Open(ctx, q.path()))
	case "session.acl":
		acl, err := s.ACL(ctx, q.path())
		q.putEach("read", acl.Read)
		q.putEach("write", acl.Write)
		q.putEach("admin", acl.Admin)
		return err
	case "session.set_acl":
		return s.SetACL(ctx, q.path(), client.ACL{Read: q.list("read"), Write: q.list("write"), Admin: q.list("admin")})
	}
	panic("unknown call " + q.field("do"))
}

func (q *request) commit(ctx context.Context, s *session) error {
	var t client.Txn
	for _, step := range q.steps {
		switch step.field("do") {
		case "check":
			t.Check(step.path(), step.generation())
		case "write":
			t.Write(step.path(), step.data(), step.generation())
		case "delete":
			t.Delete(step.path(), step.flag("recursive"), step.generation())
		}
		if step["sequencer"] != nil {
			t.Guard(step.field("sequencer"))
		}
	}
	stats, err := s.Commit(ctx, &t)
	for _, stat := range stats {
		_ = q.putStat(stat, nil)
	}
	return err
}

func (q *request) onHold(ctx context.Context, h *client.Hold) error {
	switch q.field("do") {
	case "hold.state":
		q.put("valid", h.Valid(), "lost", h.Lost())
		return nil
	case "hold.wait_invalid":
		return h.WaitInvalid(ctx)
	case "hold.wait_valid":
		return h.WaitValid(ctx)
	case "hold.set_note":
		return h.SetNote(ctx, []byte(q.field("note")))
	case "hold.release":
		return h.Release(ctx)
	}
	panic("unknown call " + q.field("do"))
}

func (q *request) onHandle(ctx context.Context, h *client.Handle) error {
	switch q.field("do") {
	case "handle.read", "handle.read_with_stat":
		return q.putData(h.Read(ctx))
	case "handle.write":
		return q.putStat(h.Write(ctx, q.data(), q.writeOptions()))
	case "handle.lock":
		return q.keepHold(h.Lock(ctx, q.lockOptions()))
	case "handle.close":
		return h.Close(ctx)
	}
	panic("unknown call " + q.field("do"))
}

func (q *request) onWatcher(ctx context.Context, on any) error {
	switch q.field("do") {
	case "watch.get":
		event, err := on.(*client.Watch).Next(ctx)
		q.put("kind", event.Kind, "path", event.Path, "instance", event.Instance)
		return err
	case "follower.get":
		last := on.(*client.Follower).Get()
		q.put("exists", last.Exists, "stale", last.Stale)
		return q.putData(last.Data, last.Stat, nil)
	case "watch.close", "follower.close":
		on.(interface{ Close() }).Close()
		return nil
	}
	panic("unknown call " + q.field("do"))
}
