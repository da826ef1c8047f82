package driver

import (
	"context"
	"fmt"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"chubby/client"
	"chubby/internal/clock"
	"chubby/internal/wire"
)

// Go is the driver of the Go client. It starts no goroutine and shares nothing with another, so a
// simulation can have many, on virtual time.
type Go struct {
	Options client.Options       // what "connect" adds its arguments to
	Now     func() time.Duration // for Begin and End

	lastID  atomic.Int64
	objects sync.Map // by the ID of the request that opened each
}

// call is a request while it runs.
type call struct {
	Request
	ctx    context.Context
	driver *Go
	reply  Reply
}

// Call makes a call in this process.
func (d *Go) Call(q Request) Reply { return d.run(context.Background(), int(d.lastID.Add(1)), q) }

func (d *Go) run(ctx context.Context, id int, q Request) Reply {
	perform := calls[q.Do]
	if perform == nil {
		panic("unknown call " + q.Do)
	}
	var cancel context.CancelFunc
	if wait := q.duration("wait_ms"); wait > 0 {
		ctx, cancel = context.WithTimeout(ctx, wait)
		defer cancel()
	} else if wait := q.duration("cancel_ms"); wait > 0 {
		ctx, cancel = context.WithCancel(ctx)
		defer cancel()
		defer time.AfterFunc(wait, cancel).Stop()
	}
	c := &call{Request: q, ctx: ctx, driver: d, reply: Reply{ID: id, Begin: d.Now()}}
	err := perform(c)
	c.reply.End, c.reply.Status = d.Now(), wire.CodeOf(err)
	if err != nil {
		c.put("detail", err.Error())
	}
	return c.reply
}

// Serve makes this process the Go driver, until its standard input ends.
func Serve() {
	d := &Go{Now: clock.Now}
	var running sync.Map // what cancels each request, by its ID
	for line := range wholeLines(os.Stdin) {
		id, q, err := parseRequest(line)
		if err != nil {
			panic(err)
		}
		if q.Do == "cancel" {
			if cancel, ok := running.Load(q.On); ok {
				cancel.(context.CancelFunc)()
			}
			fmt.Print(Reply{ID: id, Begin: d.Now(), End: d.Now()}.line())
			continue
		}
		ctx, cancel := context.WithCancel(context.Background())
		running.Store(id, cancel)
		go func() {
			defer running.Delete(id)
			fmt.Print(d.run(ctx, id, q).line())
		}()
	}
}
