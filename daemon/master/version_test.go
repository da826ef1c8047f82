package master_test

import (
	"os"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/encoding/protowire"

	"chubby/client"
	"chubby/daemon/consensus"
	"chubby/internal/wire"
)

func inOldCell(t *testing.T, test func(c *cell)) {
	snapshot, err := os.ReadFile("../../internal/state/testdata/version1.snapshot")
	if err != nil {
		t.Fatal(err)
	}
	inCellFrom(t, snapshot, test)
}

func raiseCommand() *wire.Command {
	return &wire.Command{Op: &wire.Command_RaiseVersion{RaiseVersion: &wire.RaiseVersion{Version: wire.NewestCellVersion}}}
}

func writeCommand(seq uint64, acks ...uint64) *wire.Command {
	step := &wire.Step{Kind: wire.Step_WRITE, Path: "/f", Data: []byte("new")}
	return &wire.Command{Seq: seq, Acks: acks, Op: &wire.Command_Edit{Edit: &wire.Edit{Steps: []*wire.Step{step}}}}
}

// conditionalWrite has a condition that only a later build knows.
func conditionalWrite(seq uint64, acks ...uint64) *wire.Command {
	c := writeCommand(seq, acks...)
	c.GetEdit().Steps[0].ProtoReflect().SetUnknown(protowire.AppendString(protowire.AppendTag(nil, 1500, protowire.BytesType), "condition"))
	return c
}

func (c *cell) logged() (batches []*wire.Batch) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, entry := range c.missed {
		batch, err := wire.ParseBatch(entry.Data)
		c.ok(err)
		batches = append(batches, batch)
	}
	return batches
}

func TestOldCellGetsOnlyOldEntriesUntilItsVersionRises(t *testing.T) {
	inOldCell(t, func(c *cell) {
		admin, silent := c.connect(), c.connect()
		c.lock(silent, "/held", client.LockOptions{LockDelay: time.Second})
		silent.pause()
		c.lock(admin, "/held", exclusive)
		_, err := admin.IssueCredentials(c.ctx, "web", false, "chubby.example.com")
		c.expect(err != nil && strings.Contains(err.Error(), "upgrade Chubby on one"), "a call of version 2 gave %v", err)
		_, err = admin.Verify(c.ctx)
		c.expect(err != nil && strings.Contains(err.Error(), "upgrade Chubby on one"), "a query of version 2 gave %v", err)
		credentials, err := admin.Credentials(c.ctx)
		c.expect(err == nil && len(credentials) == 1, "the credentials are %v (%v)", credentials, err)

		_, err = c.servers[c.leader].Propose(c.ctx, raiseCommand(), func(uint32, *wire.Roster) *wire.Error { return wire.Errorf(wire.Code_CONFLICT, "no") })
		c.fails(err, client.ErrConflict)
		for _, batch := range c.logged() {
			for _, command := range batch.Commands {
				c.expect(batch.Version == wire.CellVersion1 && command.Needs() == wire.CellVersion1, "an old cell has logged %v", batch)
			}
		}

		_, err = c.servers[c.leader].Propose(c.ctx, raiseCommand(), nil)
		c.ok(err)
		raise := c.logged()[len(c.logged())-1]
		c.expect(raise.Version == wire.NewestCellVersion && len(raise.Commands) == 1, "the version rose with %v", raise)
		c.failOver()
		c.write(admin, "/f", "x")
		c.expect(c.stats().Version == wire.NewestCellVersion, "the next master has version %d", c.stats().Version)
	})
}

func TestUnknownConditionIsRefusedAndNotSkipped(t *testing.T) {
	inOldCell(t, func(c *cell) {
		u, newer := c.connect(), c.connectRaw()
		c.write(u, "/f", "old")
		for _, err := range []error{newer.call(conditionalWrite(1)), newer.query(&wire.Query{Id: 1, Kind: 99})} {
			c.fails(err, client.ErrInvalidArgument)
			c.expect(strings.Contains(err.Error(), "upgrade Chubby on one"), "the refusal says %v", err)
		}
		c.reads(u, "/f", "old")
	})
}

func TestReplicaStopsAtAnEntryThatItDoesNotFullyKnow(t *testing.T) {
	for name, batch := range map[string]*wire.Batch{
		"an unknown field": {Term: 1, Version: wire.NewestCellVersion, Commands: []*wire.Command{conditionalWrite(1)}},
		"a later version":  {Term: 1, Version: wire.NewestCellVersion + 1},
		"an earlier one":   {Term: 1, Version: wire.CellVersion1},
	} {
		inCell(t, func(c *cell) {
			data, err := batch.MarshalVT()
			c.ok(err)
			defer func() { c.expect(recover() != nil, "an entry with %s was applied", name) }()
			c.servers[1-c.leader].Apply([]consensus.Entry{{Index: 1, Term: 1, Data: data}})
		})
	}
}

// A newer client tries a call that this cell refuses, and falls back on a plain one, over and over.
func TestRefusedCallsKeepTheirAcknowledgements(t *testing.T) {
	inCell(t, func(c *cell) {
		newer := c.connectRaw()
		for seq := uint64(1); seq < 5*wire.MaxCallsInFlight; seq += 2 {
			c.fails(newer.call(conditionalWrite(seq, seq-1)), client.ErrInvalidArgument)
			c.ok(newer.call(writeCommand(seq+1, seq)))
		}
	})
}

func TestSessionOfAnEarlierIncarnationExpires(t *testing.T) {
	inCell(t, func(c *cell) {
		old := c.dialRaw(&wire.Hello{Version: wire.Version, LeaseMs: 1000, Session: 7, Term: 9})
		c.fails(old.next().GetRefusal().Err(), client.ErrSessionExpired)
	})
}

func TestDeposedMasterExpiresNoSessionOfALaterTerm(t *testing.T) {
	inCell(t, func(c *cell) {
		tell := c.depose()
		u := c.connect()
		hold := c.lock(u, "/l", exclusive)
		u.reachOnly([]string{"a:1", "b:1"}[1-c.leader])
		u.cut()
		time.Sleep(3 * time.Second)
		tell()
		u.reachOnly("")
		time.Sleep(20 * time.Second)
		c.expect(hold.Valid(), "the session is %v: %v", u.State(), u.Err())
	})
}
