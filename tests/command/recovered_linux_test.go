package command

import (
	"context"
	"strings"
	"testing"
	"time"

	"chubby/client"
	"chubby/tests/cell"
)

// Under cron, "busy" means that another host runs the job. After a recovery none does.
func TestALockThatNobodyMayHoldYetIsNotBusy(t *testing.T) {
	s := newShell(t)
	s.Stop()
	s.MustRun("recover", "--data", s.Dir, "--yes")
	s.Start()
	s.session = s.Connect(client.Options{})
	for _, flags := range []string{"-n", "-n --once today", "-w 0", "-w 0.000001", "-w 0.3", "--verbose -w 0.3"} {
		result := s.Run(strings.Fields("lock -E 0 " + flags + " /job echo ran")...)
		expect(t, result, 69, "nobody may hold")
		same(t, result.Stdout, "")
	}

	// The library, which C and Python use too, says the same each time that a wait runs out. It also says so to
	// a principal that may lock and not read.
	s.MustRun("mkdir", "/job")
	s.MustRun("acl", "/job", "--read", "somebody")
	s.cell.Adopt(s.Member)
	cron := s.cell.Connect(client.Options{Credentials: s.cell.Issue("cron", false)})
	for _, session := range []*client.Session{s.session, s.session, cron} {
		ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
		_, err := session.Lock(ctx, "/job", client.LockOptions{})
		cancel()
		cell.Fails(t, err, client.ErrUnavailable)
		contains(t, err.Error(), "just restored")
	}

	// Those who can wait take their places in the queue.
	for i, flags := range []string{"", "--verbose", "-w 1h"} {
		s.job(strings.Fields(flags + " /job true")...)
		s.awaitWaiters("/job", i+1)
	}
}
