package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"time"

	"chubby/client"
	"chubby/internal/proctree"
	"chubby/internal/wire"
)

// The shell's exit codes for a command that did not start.
const (
	exitCannotRun = 126
	exitNoCommand = 127
)

// errAlreadyDone says that --once found its key.
var errAlreadyDone = errors.New("already done")

// grant is what acquire got. After a failure it may still have a session, which must be closed.
type grant struct {
	session *client.Session
	hold    *client.Hold
	done    onceRecord
}

// run takes the lock, supervises the command, and frees the lock by closing the session.
func (j *lockJob) run(guard *proctree.Guard) error {
	surviveBrokenPipes()
	g, err := interruptible(guard.Signals, func(ctx context.Context) (grant, error) { return j.acquire(ctx, guard) })
	if err == nil && len(guard.Signals) > 0 {
		err = signalStatus(<-guard.Signals)
	}
	if err == nil {
		err = j.supervise(guard, g)
	}
	// After a failure the user's lock-delay must apply. The cell skips it for a session that is closed, so
	// the session is then left to expire.
	failed := errors.Is(err, proctree.ErrGuardKilled) || errors.Is(err, proctree.ErrExpiring)
	if g.session != nil && (!failed || j.options.LockDelay == 0) {
		_ = g.session.Close() // if this fails, the lock is freed when the lease ends
	}
	return j.explain(err)
}

// acquire waits for the lock. If the session expires meanwhile, it queues again with a new one.
//
// The user may also stop the job with Ctrl-Z while it waits. If the lock is granted then, it is given up so
// that other waiters pass, as they do with flock. The job queues again once it is continued.
func (j *lockJob) acquire(ctx context.Context, guard *proctree.Guard) (g grant, err error) {
	giveUp := time.Now().Add(j.wait)
	for {
		if g.session, err = j.connect(ctx); err != nil {
			return g, err
		}
		if g.hold, err = j.lock(ctx, g.session, giveUp); err == nil && j.once != "" {
			if g.done, err = readOnce(ctx, g.session, j.path); err == nil && g.done.has(j.once) {
				err = errAlreadyDone
			} else if err == nil {
				err = g.done.reserve(ctx, g.session, g.hold, j.once)
			}
		}
		if err == nil {
			err = awaitFreshLease(ctx, guard, g.hold)
		}
		stopped := err == nil && guard.JobStopped()
		if code := wire.CodeOf(err); !stopped && code != wire.Code_SESSION_EXPIRED && code != wire.Code_LOCK_LOST {
			return g, err
		}
		_ = g.session.Close()
		for guard.JobStopped() && ctx.Err() == nil {
			time.Sleep(100 * time.Millisecond)
		}
	}
}

// connect opens a session that is not witnessed. If this process is killed, the command may still be
// running, so the local daemon must not free the lock at once.
func (j *lockJob) connect(ctx context.Context) (*client.Session, error) {
	options := clientOptions()
	options.Lease, options.NoWitness = j.lease, true
	if j.wait > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, min(max(j.wait, time.Second), options.Timeout))
		defer cancel()
	}
	return client.Connect(ctx, options)
}

// lock takes the lock as -n and -w say.
//
// Under cron, "busy" is taken to mean that another host runs the job. But a wait also runs out when a
// recovered cell grants no lock yet, and then nobody runs it. Only a try tells the two apart, so a wait
// that has run out is followed by one.
func (j *lockJob) lock(ctx context.Context, s *client.Session, giveUp time.Time) (*client.Hold, error) {
	if j.options.Try || j.wait > 0 || j.verbose {
		// Try first. That gets a free lock even if -w is shorter than a round trip, and it shows whether
		// there will be a wait to explain.
		hold, err := j.try(ctx, s)
		mayWait := !j.options.Try && (j.wait == 0 || time.Now().Before(giveUp))
		switch code := wire.CodeOf(err); {
		case code == wire.Code_LOCK_BUSY && mayWait:
			j.describeHolders(ctx, s, "waiting for %s: %s")
		case code == wire.Code_UNAVAILABLE && mayWait:
			j.verbosef("waiting: %v", err)
		case code == wire.Code_LOCK_BUSY:
			j.describeHolders(ctx, s, "%s is busy: %s")
			return nil, err
		default:
			return hold, err
		}
	}
	if j.wait == 0 {
		return s.Lock(ctx, j.path, j.options)
	}
	waiting, cancel := context.WithDeadline(ctx, giveUp)
	defer cancel()
	hold, err := s.Lock(waiting, j.path, j.options)
	if errors.Is(err, client.ErrTimeout) {
		if hold, err = j.try(ctx, s); wire.CodeOf(err) == wire.Code_LOCK_BUSY {
			j.verbosef("%s is still busy after %v", j.path, j.wait)
		}
	}
	return hold, err
}

func (j *lockJob) try(ctx context.Context, s *client.Session) (*client.Hold, error) {
	options := j.options
	options.Try = true
	return s.Lock(ctx, j.path, options)
}

func (j *lockJob) describeHolders(ctx context.Context, s *client.Session, format string) {
	if !j.verbose {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	who := "others come first, or a lock-delay is running"
	if holders, _ := s.Holders(ctx, j.path); len(holders) > 0 {
		first := holders[0]
		who = fmt.Sprintf("held by %s (pid %d on %s) for %s", first.Principal, first.PID, first.Host, age(first.Since))
		if len(first.Note) > 0 {
			who += fmt.Sprintf(", with the note %.80q", first.Note)
		}
		if len(holders) > 1 {
			who += ", and by " + count(len(holders)-1, "other")
		}
	} else if status, _ := client.Status(ctx, clientOptions()); status.GetFrozen() {
		who = fmt.Sprintf("the cell was restored or recovered, and grants no lock for its first %.0f s, while old leases run out", wire.MaxLease.Seconds())
	}
	notef(format, j.path, who)
}

// verbosef writes a message only on a terminal or with --verbose. Under cron, any output becomes mail.
func (j *lockJob) verbosef(format string, args ...any) {
	if j.verbose {
		notef(format, args...)
	}
}

// awaitFreshLease waits until enough of the lease is left. A grant can arrive at the end of an outage with
// the lease nearly over, and a command that started then would get TERM at once.
func awaitFreshLease(ctx context.Context, guard *proctree.Guard, hold *client.Hold) error {
	for giveUp := time.Now().Add(callTimeout()); !guard.CanStart(hold); time.Sleep(10 * time.Millisecond) {
		switch {
		case hold.Lost():
			return client.ErrLockLost
		case ctx.Err() != nil || time.Now().After(giveUp):
			return wire.Errorf(wire.Code_UNAVAILABLE, "the cell stopped answering, and the command was not started; see 'chubby status'")
		}
	}
	return nil
}

func (j *lockJob) supervise(guard *proctree.Guard, g grant) error {
	if err := exportHold(g.hold); err != nil {
		return err
	}
	j.command.OnStuck = func() {
		notef("waiting for descendants of process %d that cannot be killed; they may be another user's", os.Getpid())
	}
	code, err := guard.Supervise(j.command, g.hold)
	if err != nil {
		return err
	}
	if code == 0 && j.once != "" {
		if err := g.done.add(g.session, g.hold, j.once); err != nil {
			return wire.Errorf(wire.Code_OUTCOME_UNKNOWN, "the command succeeded, but may run again under --once %q: %v", j.once, err)
		}
	}
	return exitStatus(code)
}

// explain turns the error that a job ended with into its message and exit code.
func (j *lockJob) explain(err error) error {
	if _, ok := errors.AsType[proctree.StartError](err); ok {
		return explainStart(err)
	}
	switch {
	case errors.Is(err, errAlreadyDone):
		j.verbosef("skipped: %s has already succeeded under %q", j.path, j.once)
		return nil
	case wire.CodeOf(err) == wire.Code_LOCK_BUSY:
		return exitStatus(j.busyCode)
	case errors.Is(err, proctree.ErrExpiring), errors.Is(err, proctree.ErrRevoked), errors.Is(err, proctree.ErrGuardKilled):
		return wire.Errorf(wire.Code_LOCK_LOST, "lost %s and ended the command: %v", j.path, err)
	}
	return err
}

// explainStart tells why a command did not start, and returns the shell's exit code for that.
func explainStart(err error) error {
	notef("%v", err)
	if errors.Is(err, exec.ErrNotFound) || errors.Is(err, fs.ErrNotExist) {
		return exitStatus(exitNoCommand)
	}
	return exitStatus(exitCannotRun)
}
