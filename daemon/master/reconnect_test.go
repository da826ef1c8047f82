package master_test

import (
	"context"
	"errors"
	"math/rand/v2"
	"net"
	"os"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"chubby/client"
	"chubby/daemon/master"
	"chubby/internal/pki"
	"chubby/internal/wire"
)

// dialFault stands between a client and a member. It returns nil and nil to let the dial through.
type dialFault func(ctx context.Context, address string) (net.Conn, error)

// connectUnder returns a session that holds a lock, and what breaks its link with a fault in force, or ends that.
func (c *cell) connectUnder() (hold *client.Hold, inject func(dialFault)) {
	var last atomic.Pointer[net.Conn]
	var fault atomic.Pointer[dialFault]
	s, err := client.Connect(c.ctx, client.Options{Cell: "a:1,b:1", Clock: func() time.Duration { return time.Since(c.start) },
		Dial: func(ctx context.Context, address string) (net.Conn, error) {
			if f := fault.Load(); f != nil && *f != nil {
				if conn, err := (*f)(ctx, address); conn != nil || err != nil {
					return conn, err
				}
			}
			near, far := net.Pipe()
			last.Store(&near)
			go c.servers[address[0]-'a'].Serve(far, master.Origin{ID: "u", Name: "u"})
			return near, nil
		}})
	c.ok(err)
	c.Cleanup(func() { s.Close() })
	hold, err = s.Lock(c.ctx, "/l", exclusive)
	c.ok(err)
	return hold, func(f dialFault) {
		if fault.Store(&f); f != nil {
			(*last.Load()).Close()
		}
	}
}

func failWith(err error) dialFault {
	return func(context.Context, string) (net.Conn, error) { return nil, err }
}

// refuseWith is a member that answers every Hello with a refusal.
func refuseWith(code wire.Code) dialFault {
	return func(context.Context, string) (net.Conn, error) {
		near, far := net.Pipe()
		link := wire.NewLink(far)
		go func() {
			_, _, _ = link.Receive()
			link.Send(0, &wire.ServerMessage{Body: &wire.ServerMessage_Refusal{Refusal: wire.Errorf(code, "not here")}})
			link.Finish()
		}()
		return near, nil
	}
}

func TestSessionOutlastsWhatOnlySeemsToShutItOut(t *testing.T) {
	for name, fault := range map[string]dialFault{
		"a firewall":              failWith(&net.OpError{Op: "dial", Net: "tcp", Err: os.NewSyscallError("connect", syscall.EPERM)}),
		"another cell":            failWith(pki.ErrWrongCell),
		"another protocol":        failWith(pki.ErrVersion),
		"a Hello of another kind": refuseWith(wire.Code_INVALID_ARGUMENT),
		"a member that is full":   refuseWith(wire.Code_LIMIT_EXCEEDED),
	} {
		inCell(t, func(c *cell) {
			hold, inject := c.connectUnder()
			inject(fault)
			time.Sleep(6 * time.Second)
			inject(nil)
			time.Sleep(time.Minute)
			c.expect(hold.Valid(), "the lock was lost to %s", name)
		})
	}
}

func TestSessionEndsWhenAnotherCellOutlastsItsLease(t *testing.T) {
	inCell(t, func(c *cell) {
		hold, inject := c.connectUnder()
		inject(failWith(pki.ErrWrongCell))
		time.Sleep(wire.DefaultLease + 2*time.Second)
		c.expect(hold.Lost(), "the session still waits for its cell")
	})
}

func TestNewSessionPassesOverAMemberOfAnotherVersion(t *testing.T) {
	inCell(t, func(c *cell) {
		for cell, want := range map[string]error{"x:1,a:1": nil, "x:1,y:1": client.ErrInvalidArgument} {
			s, err := client.Connect(c.ctx, client.Options{Cell: cell, Clock: func() time.Duration { return time.Since(c.start) },
				Dial: func(ctx context.Context, address string) (net.Conn, error) {
					if address != "a:1" {
						return refuseWith(wire.Code_INVALID_ARGUMENT)(ctx, address)
					}
					near, far := net.Pipe()
					go c.servers[0].Serve(far, master.Origin{ID: "u", Name: "u"})
					return near, nil
				}})
			if c.fails(err, want); err == nil {
				s.Close()
			}
		}
	})
}

// `chubby lock` over the network is an idle session, and ends its command with a quarter of the lease left.
func TestPacedReconnectingLeavesALockedCommandAlone(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for name, disturb := range map[string]func(c *cell, inject func(dialFault)){
		"a hand-over whose old host falls silent": func(c *cell, inject func(dialFault)) {
			c.depose()()
			inject(func(ctx context.Context, address string) (net.Conn, error) {
				if address == "a:1" {
					<-ctx.Done()
				}
				return nil, ctx.Err()
			})
		},
		"an outage of two fifths of the lease": func(_ *cell, inject func(dialFault)) {
			inject(failWith(errors.New("connection refused")))
			time.AfterFunc(wire.DefaultLease*2/5, func() { inject(nil) })
		},
	} {
		for range 150 {
			inCell(t, func(c *cell) {
				hold, inject := c.connectUnder()
				// Most often just before a KeepAlive, when the least of the lease is left.
				time.Sleep(wire.DefaultLease/4 - time.Duration(1+random.IntN(50)*random.IntN(50))*time.Millisecond)
				disturb(c, inject)
				for range 240 {
					time.Sleep(50 * time.Millisecond)
					c.expect(hold.Remaining() > wire.DefaultLease/4, "%s ends the command", name)
				}
			})
		}
	}
}

func TestLeaseDoesNotRunOutWhileTheMasterCanWelcomeNobody(t *testing.T) {
	inCell(t, func(c *cell) {
		u := c.connect()
		c.round.Store(int64(2 * wire.DefaultLease))
		u.cut()
		time.Sleep(time.Second)
		c.round.Store(0)
		time.Sleep(3 * wire.DefaultLease)
		c.expect(c.stats().Expiries == 0, "the session has expired")
		c.write(u, "/file", "still here")
	})
}
