package locks

import (
	"testing"
	"time"

	"chubby/client"
	"chubby/tests/cell"
)

func TestDeletingANodeLeavesItsLockHeld(t *testing.T) {
	t.Parallel()
	c := cell.Start(t, alone)
	s, other := c.Connect(long), c.Connect(long)
	cell.Write(t, s, "/dir/l", "")
	hold := cell.Lock(t, s, "/dir/l", exclusive)
	for _, path := range []string{"/dir/l", "/dir"} {
		cell.OK(t, other.Delete(cell.Context(t), path, client.DeleteOptions{Recursive: true}))
		isBusy(t, other, "/dir/l")
		cell.Write(t, other, "/dir/l", "again")
		isBusy(t, other, "/dir/l")
		cell.Stands(t, other, hold)
	}
	release(t, hold)
}

func TestHolderKnowsOfAnAdministratorsOrderBeforeTheNextGrant(t *testing.T) {
	type variant struct{ expire, cutOff, failOver bool }
	each(t, map[string]variant{
		"forced":                      {},
		"forced while cut off":        {cutOff: true},
		"forced, cut off, fail-over":  {cutOff: true, failOver: true},
		"expired":                     {expire: true},
		"expired while cut off":       {expire: true, cutOff: true},
		"expired, cut off, fail-over": {expire: true, cutOff: true, failOver: true},
	}, func(t *testing.T, v variant) {
		size, options := alone, long
		if v.failOver {
			size = cell.Options{}
		}
		if v.cutOff {
			options = short
		}
		c := cell.Start(t, size)
		admin := c.Connect(long)
		holder, proxy := c.ConnectThroughProxy(options)
		hold := cell.Lock(t, holder, "/l", exclusive)
		next, start := queue(t, admin, "/l", exclusive), time.Now()
		if v.cutOff {
			proxy.Drop(cell.FromMember)
		}
		if v.expire {
			cell.OK(t, admin.ExpireSession(cell.Context(t), holder.ID()))
		} else {
			count, err := admin.ForceRelease(cell.Context(t), "/l")
			cell.Expect(t, err == nil && count == 1, "forced %d holds: %v", count, err)
		}
		_, err := admin.Check(cell.Context(t), hold.Sequencer(), client.CheckOptions{})
		cell.Fails(t, err, client.ErrStaleSequencer)
		if v.failOver {
			c.Master().Kill()
		}
		granted(t, next)
		cell.Expect(t, !hold.Valid(), "two holds read valid")
		needsNoLease(t, start)

		proxy.Heal()
		cell.Fails(t, hold.WaitValid(cell.Context(t)), client.ErrLockLost)
		cell.Fails(t, hold.Release(cell.Context(t)), client.ErrLockLost)
	})
}
