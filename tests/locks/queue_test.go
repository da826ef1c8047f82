package locks

import (
	"context"
	"errors"
	"math/rand/v2"
	"reflect"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"chubby/client"
	"chubby/internal/wire"
	"chubby/tests/cell"
)

func TestThreadsOfOneSessionExcludeEachOther(t *testing.T) {
	t.Parallel()
	const threads, rounds = 16, 10
	s, ctx := cell.Start(t, alone).Connect(long), cell.Context(t)
	cell.Write(t, s, "/count", "0")
	raise := func() error {
		hold, err := s.Lock(ctx, "/count", exclusive)
		if err != nil {
			return err
		}
		data, _, readErr := s.Read(ctx, "/count")
		n, parseErr := strconv.Atoi(string(data))
		_, err = s.Write(ctx, "/count", []byte(strconv.Itoa(n+1)), client.WriteOptions{})
		return errors.Join(readErr, parseErr, err, hold.Release(ctx))
	}
	repeat(t, threads, rounds, raise)
	cell.Reads(t, s, "/count", strconv.Itoa(threads*rounds))
}

func TestSemaphoreAdmitsItsLimitAndNoMore(t *testing.T) {
	t.Parallel()
	s, ctx := cell.Start(t, alone).Connect(long), cell.Context(t)
	three := client.LockOptions{Limit: 3}
	holds := []*client.Hold{cell.Lock(t, s, "/l", three), cell.Lock(t, s, "/l", three), cell.Lock(t, s, "/l", three)}
	fourth := queue(t, s, "/l", three)
	_, err := s.Check(ctx, holds[0].Sequencer(), client.CheckOptions{Exclusive: true})
	cell.Fails(t, err, client.ErrStaleSequencer)
	release(t, holds[1])
	holds[1] = granted(t, fourth)
	for _, hold := range holds {
		release(t, hold)
	}

	var inside atomic.Int32
	repeat(t, 12, 5, func() error {
		hold, err := s.Lock(ctx, "/l", three)
		if err != nil {
			return err
		}
		if n := inside.Add(1); n > 3 {
			t.Errorf("%d are inside", n)
		}
		err = hold.SetNote(ctx, []byte("working"))
		inside.Add(-1)
		return errors.Join(err, hold.Release(ctx))
	})
}

func repeat(t *testing.T, threads, rounds int, work func() error) {
	var all sync.WaitGroup
	for range threads {
		all.Go(func() {
			for range rounds {
				if err := work(); err != nil {
					t.Error(err)
					return
				}
			}
		})
	}
	all.Wait()
}

func TestCancelRacingAReleaseLeavesCallerAndCellAgreed(t *testing.T) {
	each(t, map[string]cell.Direction{"connected": 0, "replies lost": cell.FromMember, "disconnected": cell.BothWays}, func(t *testing.T, lost cell.Direction) {
		c := cell.Start(t, alone)
		other := c.Connect(long)
		s, proxy := c.ConnectThroughProxy(long)
		random := rand.New(rand.NewPCG(1, 2))
		for range 20 {
			first := cell.Lock(t, other, "/l", exclusive)
			ctx, cancel := context.WithCancel(cell.Context(t))
			result := cell.Background(func() (*client.Hold, error) { return s.Lock(ctx, "/l", exclusive) })
			awaitWaiters(t, other, "/l", 1)
			proxy.Drop(lost)
			time.AfterFunc(time.Duration(random.Int64N(int64(3*time.Millisecond))), cancel)
			release(t, first)
			hold, err := result()
			if lost != 0 {
				proxy.Cut()
				proxy.Heal()
			}
			if err == nil {
				cell.Stands(t, other, hold)
				release(t, hold)
			} else {
				cell.Fails(t, err, client.ErrCancelled)
			}
			cell.Expect(t, len(holders(t, s, "/l"))+len(waiters(t, s, "/l")) == 0, "a request that gave up is still in the cell")
		}
	})
}

func TestDuplicateReleaseLeavesTheNewerHold(t *testing.T) {
	t.Parallel()
	c := cell.Start(t, alone)
	master, hello := c.Master(), cell.NewHello()
	raw := cell.DialRaw(t, master.Address, c.Credentials)
	hello.Session = raw.Attach(hello).Session
	acquire := func(seq uint64, acks ...uint64) *wire.Result {
		return raw.Call(&wire.Command{Seq: seq, Acks: acks, Op: &wire.Command_Acquire{Acquire: &wire.Acquire{Path: "/l", Try: true}}})
	}
	firstRelease := &wire.Command{Seq: 2, Op: &wire.Command_Release{Release: &wire.Release{Request: 1}}}
	cell.OK(t, acquire(1).Error.Err())
	cell.OK(t, raw.Call(firstRelease).Error.Err())
	token := acquire(3).Token

	cell.OK(t, raw.Call(firstRelease).Error.Err())
	cell.Fails(t, acquire(4, 1, 2).Error.Err(), client.ErrLockBusy)
	master.Kill()
	master.Start()
	raw = cell.DialRaw(t, master.Address, c.Credentials)
	raw.Attach(hello)
	raw.Post(firstRelease) // its reply has been acknowledged, so none comes
	cell.Fails(t, acquire(5).Error.Err(), client.ErrLockBusy)
	list := holders(t, c.Connect(long), "/l")
	cell.Expect(t, len(list) == 1 && list[0].Token == token, "the holders are %+v, want token %d", list, token)
}

func TestReadersAndWritersKeepTheirOrderThroughAFailOver(t *testing.T) {
	t.Parallel()
	c := cell.Start(t, cell.Options{})
	s, shared := c.Connect(long), client.LockOptions{Shared: true}
	first := cell.Lock(t, s, "/l", exclusive)
	var line []func() (*client.Hold, error)
	for _, options := range []client.LockOptions{shared, shared, exclusive, shared} {
		line = append(line, queue(t, c.Connect(long), "/l", options))
	}
	c.Master().Kill()

	holds, lastToken := []*client.Hold{first}, first.Token()
	for _, together := range []int{2, 1, 1} {
		for _, hold := range holds {
			release(t, hold)
		}
		holds = nil
		for _, result := range line[:together] {
			hold := granted(t, result)
			cell.Expect(t, hold.Token() > lastToken, "token %d came after %d", hold.Token(), lastToken)
			holds, lastToken = append(holds, hold), hold.Token()
		}
		line = line[together:]
		cell.Expect(t, len(holders(t, s, "/l")) == together && len(waiters(t, s, "/l")) == len(line), "the wrong requests went in together")
	}
}

func TestRestartsKeepTheHolderItsTokenAndTheQueue(t *testing.T) {
	inTurn := func(stop func(*cell.Member)) func(*cell.Cell, func()) {
		return func(c *cell.Cell, check func()) {
			for _, m := range c.Members {
				stop(m)
				m.Start()
				c.WaitReady()
				check()
			}
		}
	}
	each(t, map[string]func(*cell.Cell, func()){
		"cleanly": inTurn((*cell.Member).Stop),
		"by kill": inTurn((*cell.Member).Kill),
		"all at once": func(c *cell.Cell, check func()) {
			for _, m := range c.Members {
				m.Kill()
			}
			for _, m := range c.Members {
				m.Start()
			}
			check()
		},
	}, func(t *testing.T, restart func(*cell.Cell, func())) {
		c := cell.Start(t, cell.Options{Agents: 1})
		s := c.Connect(long)
		hold := cell.Lock(t, c.Member("r1").Connect(long), "/l", client.LockOptions{Note: []byte("primary")})
		line := []func() (*client.Hold, error){queue(t, s, "/l", exclusive), queue(t, c.Member("a1").Connect(long), "/l", exclusive)}
		look := func() [][]client.Request { return [][]client.Request{holders(t, s, "/l"), waiters(t, s, "/l")} }
		before := look()
		restart(c, func() {
			cell.Expect(t, reflect.DeepEqual(look(), before), "the lock was %+v and is %+v", before, look())
			cell.Stands(t, s, hold)
		})
		for _, next := range line {
			release(t, hold)
			hold = granted(t, next)
		}
	})
}
