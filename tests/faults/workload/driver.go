package workload

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"chubby/client"
	"chubby/internal/wire"
	. "chubby/tests/faults/history" //nolint:staticcheck // its verbs are this package's vocabulary
)

// Driver is the Caller for the Go client. No call may overlap a Connect.
type Driver struct {
	Options client.Options
	Now     func() time.Duration

	session *client.Session
	watch   *client.Watch
	dropped *atomic.Pointer[bool] // set once the session has expired
	holds   sync.Map              // by token
	handles sync.Map              // by value
}

// Call implements Caller.
func (d *Driver) Call(q Request) Reply {
	ctx := context.Background()
	if timeout := time.Duration(q.TimeoutMs) * time.Millisecond; timeout > 0 {
		var cancel context.CancelFunc
		if q.Verb == Lock && q.Number&Cancel != 0 {
			ctx, cancel = context.WithCancel(ctx)
			defer time.AfterFunc(timeout, cancel).Stop()
		} else {
			ctx, cancel = context.WithTimeout(ctx, timeout)
		}
		defer cancel()
	}
	r := Reply{Begin: d.Now()}
	r.Code = wire.CodeOf(d.sessionCall(ctx, q, &r))
	r.End = d.Now()
	return r
}

func (d *Driver) sessionCall(ctx context.Context, q Request, r *Reply) (err error) {
	switch q.Verb {
	case Connect:
		if err = d.connect(ctx, q); err == nil {
			r.Result = int64(d.session.ID())
		}
	case Close:
		err = d.session.Close()
	case State:
		r.Text = d.state()
	case Expire:
		err = d.session.ExpireSession(ctx, uint64(q.Number))
	case Watch:
		d.watch, err = d.session.Watch(ctx, q.Path, true)
	case Poll:
		r.Items = d.poll()
	case Lock, Valid, Release, Check, Holders, Waiters, Force:
		err = d.lockCall(ctx, q, r)
	default:
		err = d.fileCall(ctx, q, r)
	}
	return err
}

func (d *Driver) connect(ctx context.Context, q Request) (err error) {
	options, last, dropped := d.Options, client.Safe, new(atomic.Pointer[bool])
	options.Lease, options.NoCache = time.Duration(q.Number)*time.Millisecond, q.Value != Cached
	options.Grace = time.Duration(q.DelayMs) * time.Millisecond
	options.OnState = func(state client.State) {
		if state == client.Expired {
			dropped.Store(new(last == client.Safe))
		}
		last = state
	}
	d.holds.Clear()
	d.handles.Clear()
	d.dropped = dropped
	d.session, err = client.Connect(ctx, options)
	return err
}

func (d *Driver) state() string {
	if dropped := d.dropped.Load(); dropped != nil && *dropped {
		return Dropped
	}
	return d.session.State().String()
}

func (d *Driver) poll() (items []string) {
	for {
		event, ok, _ := d.watch.Poll()
		switch {
		case !ok:
			return items
		case event.Kind == client.Resync:
			items = append(items, Resync)
		case event.Kind == client.Created, event.Kind == client.Changed, event.Kind == client.Deleted:
			items = append(items, event.Path)
		}
	}
}

func (d *Driver) fileCall(ctx context.Context, q Request, r *Reply) (err error) {
	var (
		data       []byte
		stat       client.Stat
		generation *uint64
	)
	if q.Number != Any {
		generation = new(uint64(q.Number))
	}
	switch s := d.session; q.Verb {
	case Read:
		data, stat, err = s.Read(ctx, q.Path)
	case Peek:
		var hit bool
		if data, stat, hit, err = s.ReadCached(q.Path); !hit {
			err = client.ErrTimeout
		}
	case Write:
		stat, err = s.Write(ctx, q.Path, []byte(q.Value), client.WriteOptions{IfGeneration: generation, Sequencer: q.Sequencer})
	case Commit:
		var txn client.Txn
		var stats []client.Stat
		txn.Write(Sibling(q.Path), []byte(q.Value), nil) // first, so that a conflict must undo it
		txn.Write(q.Path, []byte(q.Value), generation)
		if stats, err = s.Commit(ctx, &txn); err == nil {
			stat = stats[1]
		}
	case Delete:
		err = s.Delete(ctx, q.Path, client.DeleteOptions{Recursive: true})
	case List:
		r.Items, err = s.List(ctx, q.Path)
	case Create:
		var handle *client.Handle
		if handle, err = s.Create(ctx, q.Path, []byte(q.Value), client.CreateOptions{Ephemeral: true, Replace: true}); err == nil {
			d.handles.Store(q.Value, handle)
		}
	case Drop:
		handle, _ := d.handles.LoadAndDelete(q.Value)
		err = handle.(*client.Handle).Close(ctx)
	default:
		err = client.ErrInvalidArgument
	}
	r.Result, r.Text = int64(stat.Generation), string(data)
	return err
}

func (d *Driver) lockCall(ctx context.Context, q Request, r *Reply) (err error) {
	var requests []client.Request
	switch s := d.session; q.Verb {
	case Lock:
		var hold *client.Hold
		if hold, err = s.Lock(ctx, q.Path, client.LockOptions{
			Shared: q.Limit != 0, Limit: max(q.Limit, 0), Try: q.TimeoutMs == 0, Note: []byte(q.Value),
			LockDelay: time.Duration(q.DelayMs) * time.Millisecond, Linger: q.Number&Linger != 0,
		}); err == nil {
			r.Result, r.Text = int64(hold.Token()), hold.Sequencer()
			d.holds.Store(r.Result, hold)
		}
	case Valid:
		if hold, ok := d.holds.Load(q.Number); !ok || !hold.(*client.Hold).Valid() && hold.(*client.Hold).Remaining() <= 0 {
			err = client.ErrLockLost
		}
	case Release:
		hold, _ := d.holds.Load(q.Number)
		err = hold.(*client.Hold).Release(ctx)
		d.holds.Delete(q.Number)
	case Check:
		_, err = s.Check(ctx, q.Sequencer, client.CheckOptions{})
	case Force:
		_, err = s.ForceRelease(ctx, q.Path)
	case Holders:
		requests, err = s.Holders(ctx, q.Path)
	case Waiters:
		requests, err = s.Waiters(ctx, q.Path)
	}
	for _, request := range requests {
		if !request.Broken {
			r.Items = append(r.Items, string(request.Note))
		}
	}
	return err
}
