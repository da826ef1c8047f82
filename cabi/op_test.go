package main

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"chubby/internal/wire"
)

// slowResource takes long to give back, as when the cell is out of reach.
type slowResource struct{ nodeHandle }

func (*slowResource) giveBack(context.Context) { time.Sleep(time.Minute) }

func TestCancelThatComesTooLateSaysWhetherAChangeMayRemain(t *testing.T) {
	for created, want := range map[bool]wire.Code{false: wire.Code_CANCELLED, true: wire.Code_OUTCOME_UNKNOWN} {
		synctest.Test(t, func(t *testing.T) {
			c := new(call)
			c.op = &c.handle
			_ = start(c, newSession(), func(ctx context.Context) (*slowResource, error) {
				<-ctx.Done()
				return &slowResource{nodeHandle{created: created}}, nil
			})
			if err := opCancel(c); err != nil {
				t.Fatal(err)
			}
			o := find[*op](c)
			if <-o.finished; wire.CodeOf(o.err) != want {
				t.Fatalf("got %v, want %v", o.err, want)
			}
		})
	}
}
