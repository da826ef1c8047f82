package operations

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"chubby/client"
	"chubby/internal/wire"
	"chubby/tests/cell"
)

func chains(count, depth int) *client.Txn {
	var txn client.Txn
	for i := range count {
		txn.Write(fmt.Sprint("/d", i)+strings.Repeat("/a", depth-1), nil, nil)
	}
	return &txn
}

func TestCostliestTransactionsLeaveSmallReplicasRunning(t *testing.T) {
	t.Parallel()
	c := cell.Start(t, cell.Options{Flags: []string{"--quota=1MiB"}, NoRace: true})
	bystander, user := c.Connect(client.Options{}), c.Connect(client.Options{})
	hold := cell.Lock(t, bystander, "/held", client.LockOptions{})
	for i := range 16 {
		_, err := bystander.Watch(cell.Context(t), fmt.Sprint("/unrelated", i), true)
		cell.OK(t, err)
	}
	var churn client.Txn
	for range wire.MaxEditNodes / wire.MaxPathDepth {
		churn.Write(strings.Repeat("/"+strings.Repeat("n", 60), wire.MaxPathDepth), nil, nil)
		churn.Delete("/"+strings.Repeat("n", 60), true, nil)
	}
	for txn, want := range map[*client.Txn]error{
		chains(1000, 2040): client.ErrLimitExceeded, chains(1000, wire.MaxPathDepth): client.ErrLimitExceeded,
		chains(1000, 16): client.ErrLimitExceeded, &churn: nil,
	} {
		_, err := user.Commit(cell.Context(t), txn)
		cell.Fails(t, err, want)
	}
	cell.Stands(t, bystander, hold)
	c.MustRun("verify")
	for _, m := range c.Members {
		peak, err := m.Process().PeakMemoryMiB()
		cell.Expect(t, err == nil && peak < 256, "%s has taken %d MiB (%v)", m.Name, peak, err)
	}
}

func TestNotesCountAgainstTheQuotaAndAllStateIsShown(t *testing.T) {
	t.Parallel()
	const quota = 1 << 20
	c := cell.Start(t, cell.Options{Replicas: 1, Flags: []string{fmt.Sprint("--quota=", quota)}})
	s := c.Connect(client.Options{})
	var err error
	for i := 0; err == nil && i < 1000; i++ {
		_, err = s.Lock(cell.Context(t), fmt.Sprint("/n/", i), client.LockOptions{Note: make([]byte, wire.MaxNoteBytes)})
	}
	cell.Fails(t, err, client.ErrLimitExceeded)
	cell.Lock(t, s, "/plain", client.LockOptions{Note: []byte("10.0.0.7:5432")})
	backup := filepath.Join(c.TempDir(), "backup")
	c.MustRun("backup", backup)
	file, err := os.Stat(backup)
	cell.OK(t, err)
	status := c.Status()
	cell.Expect(t, status.StoredBytes <= quota && uint64(file.Size()) <= status.StoredBytes+status.SessionBytes,
		"the backup has %d bytes, and the status shows %d and %d", file.Size(), status.StoredBytes, status.SessionBytes)
}

func TestDeadHolderIsFreedUnderAMasterThatKeepsStalling(t *testing.T) {
	t.Parallel()
	c := cell.Start(t, cell.Options{Replicas: 1})
	m := c.Members[0]
	holder := cell.StartProgram(t, client.Options{Cell: m.Socket, Lease: time.Second, NoWitness: true})
	holder.Must(holder.Session, "session.lock", "path", "/l")
	s := m.Connect(client.Options{Lease: wire.MaxLease})
	holder.Kill()
	granted := make(chan error, 1)
	ctx := cell.Context(t)
	go func() {
		_, err := s.Lock(ctx, "/l", client.LockOptions{})
		granted <- err
	}()
	for {
		m.Pause()
		time.Sleep(600 * time.Millisecond)
		m.Resume()
		select {
		case err := <-granted:
			cell.OK(t, err)
			return
		case <-time.After(300 * time.Millisecond):
		}
	}
}
