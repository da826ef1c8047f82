//go:build upgrade

package upgrade

import (
	"bytes"
	"context"
	"fmt"
	"strings"
	"time"

	"chubby/client"
	"chubby/internal/wire"
	"chubby/tests/cell"
)

// smallQuota has room for deepPath and the load, but not for a largest file beside them. It is soon filled with notes.
const smallQuota = "--quota=1400KiB"

// deepPath is far deeper than version 2 lets a new node be.
var deepPath = strings.Repeat("/d", 2000)

// checkVersion1Rules does what version 2 would treat otherwise. The master's answers show that it keeps to
// version 1. Each case also leaves a trace in the state, so that a follower which does not keep to it differs
// when the replicas are compared.
func (c *mixedCell) checkVersion1Rules() {
	c.t.Helper()
	s := c.Connect(client.Options{})
	defer s.Close()
	dir := fmt.Sprint("/rules/", s.ID())
	c.writeDeep(s)
	c.forceWithoutDelay(s, dir+"/forced")
	c.takeNotesPastTheQuota(dir + "/notes")
	c.leaveRefusals(s, dir)
}

func (c *mixedCell) writeDeep(s *client.Session) {
	t, ctx, path := c.t, cell.Context(c.t), fmt.Sprint(deepPath, "/", s.ID())
	cell.Write(t, s, path+"/kept", "deep")
	var txn client.Txn
	for range wire.MaxEditNames/wire.Depth(deepPath) + 1 {
		txn.Write(path+"/deleted/file", nil, nil)
	}
	_, err := s.Commit(ctx, &txn)
	cell.OK(t, err)
	cell.OK(t, s.Delete(ctx, path+"/deleted", client.DeleteOptions{Recursive: true}))
}

// forceWithoutDelay relies on version 1 having no lock-delay after a forced release that the holder confirms.
func (c *mixedCell) forceWithoutDelay(s *client.Session, path string) {
	t := c.t
	cell.Lock(t, c.Connect(client.Options{}), path, client.LockOptions{LockDelay: wire.MaxLockDelay})
	forced, err := s.ForceRelease(cell.Context(t), path)
	cell.Expect(t, err == nil && forced == 1, "a forced release gives %d, %v", forced, err)
	ctx, cancel := context.WithTimeout(t.Context(), wire.MaxLockDelay/2)
	defer cancel()
	_, err = c.Connect(client.Options{}).Lock(ctx, path, client.LockOptions{Note: bytes.Repeat([]byte("n"), wire.MaxNoteBytes)})
	cell.OK(t, err)
}

// takeNotesPastTheQuota gives them up again, or else the cell would be full once its version rose.
func (c *mixedCell) takeNotesPastTheQuota(path string) {
	s, status := c.Connect(client.Options{}), c.Status()
	defer s.Close()
	note := bytes.Repeat([]byte("n"), wire.MaxNoteBytes)
	for room := int(status.QuotaBytes - status.StoredBytes); room > -len(note); room -= len(note) - wire.PlainLockBytes {
		cell.Lock(c.t, s, path, client.LockOptions{Shared: true, Note: note})
	}
	cell.Write(c.t, s, path, "notes take no room")
}

// leaveRefusals makes each call the last of a session that stays open. The replicas keep a reply until the
// session's next call, so the two builds' errors are compared word for word.
func (c *mixedCell) leaveRefusals(owner *client.Session, dir string) {
	t, ctx, file := c.t, cell.Context(c.t), dir+"/file"
	cell.Write(t, owner, file, "")
	cell.Write(t, owner, dir+"/private", "")
	cell.OK(t, owner.SetACL(ctx, dir+"/private", client.ACL{Write: []string{"nobody"}}))
	stale := cell.Lock(t, owner, file, client.LockOptions{})
	cell.OK(t, stale.Release(ctx))
	cell.Lock(t, owner, file, client.LockOptions{})

	type call func(*client.Session) error
	write := func(path string, size int, options client.WriteOptions) call {
		return func(s *client.Session) error { return second(s.Write(ctx, path, make([]byte, size), options)) }
	}
	stranger := c.Issue("stranger", false)
	for _, refusal := range []struct {
		want wire.Code
		call call
	}{
		{wire.Code_CONFLICT, write(file, 0, client.WriteOptions{IfGeneration: new(uint64)})},
		{wire.Code_STALE_SEQUENCER, write(file, 0, client.WriteOptions{Sequencer: stale.Sequencer()})},
		{wire.Code_PERMISSION_DENIED, write(dir+"/private", 0, client.WriteOptions{})},
		{wire.Code_LIMIT_EXCEEDED, write(file, wire.MaxFileBytes, client.WriteOptions{})},
		{wire.Code_INVALID_ARGUMENT, write(file+"/below", 0, client.WriteOptions{})},
		{wire.Code_INVALID_ARGUMENT, write(dir, 0, client.WriteOptions{})},
		{wire.Code_NOT_FOUND, func(s *client.Session) error { return s.Delete(ctx, deepPath+"/missing", client.DeleteOptions{}) }},
		{wire.Code_NOT_EMPTY, func(s *client.Session) error { return s.Delete(ctx, dir, client.DeleteOptions{}) }},
		{wire.Code_ALREADY_EXISTS, func(s *client.Session) error { return second(s.Create(ctx, file, nil, client.CreateOptions{})) }},
		{wire.Code_LOCK_BUSY, func(s *client.Session) error { return second(s.Lock(ctx, file, client.LockOptions{Try: true})) }},
		{wire.Code_PERMISSION_DENIED, func(s *client.Session) error { return second(s.ForceRelease(ctx, file)) }},
		{wire.Code_PERMISSION_DENIED, func(s *client.Session) error { return second(s.Invite(ctx, true, time.Hour)) }},
	} {
		err := refusal.call(c.Connect(client.Options{Credentials: stranger, Lease: wire.MaxLease}))
		cell.Expect(t, wire.CodeOf(err) == refusal.want, "got %v, want %v", err, refusal.want)
	}
}

func second[T any](_ T, err error) error { return err }
