package client

import (
	"context"
	"io"
	"time"

	"chubby/internal/wire"
)

// Admin is the calls that look after the cell: its sessions, members, credentials and backups. Every
// Session has them. All but Sessions need an administrator's rights.
type Admin struct{ session *Session }

// CellStatus is one member's view of its cell.
type CellStatus = wire.Status

// Status asks whichever member answers first. It needs neither a session nor a quorum.
func Status(ctx context.Context, opts Options) (*CellStatus, error) {
	opts, err := opts.withDefaults()
	if err != nil {
		return nil, err
	}
	endpoints, err := findEndpoints(opts)
	if err != nil {
		return nil, err
	}
	return askStatus(ctx, &opts, endpoints)
}

func askStatus(ctx context.Context, opts *Options, endpoints *endpoints) (*CellStatus, error) {
	ctx, cancel := opts.bound(ctx)
	defer cancel()
	c, err := findMember(ctx, opts, endpoints, &wire.Hello{Status: true}, pace{})
	if err != nil {
		return nil, err
	}
	c.link.Close()
	if status := c.reply.GetStatus(); status.GetWaitingFor() != "" {
		return nil, wire.Errorf(wire.Code_UNAVAILABLE, "this host is in no cell yet, and waits for %s", status.WaitingFor)
	} else if status != nil {
		return status, nil
	}
	return nil, refusal(c.reply)
}

// SessionInfo describes a session of the cell.
type SessionInfo struct {
	ID                  uint64
	Principal, Host     string
	PID                 int
	Lease               time.Duration
	Since               time.Time
	Holds, Waits, Files int
	Witnessed           bool // its host's daemon reports its death
	Expiring            bool
}

// Sessions lists the sessions of this principal, or for an administrator, all.
func (a Admin) Sessions(ctx context.Context) ([]SessionInfo, error) {
	pages, err := a.session.pages(ctx, func(last *wire.Answer) *wire.Query {
		return &wire.Query{Kind: wire.Query_SESSIONS, AfterNumber: lastOf(last.GetSessions()).GetId()}
	})
	var sessions []SessionInfo
	for _, page := range pages {
		for _, i := range page.Sessions {
			sessions = append(sessions, SessionInfo{
				ID: i.Id, Principal: i.Principal, Host: i.Host, PID: int(i.Pid),
				Lease: time.Duration(i.LeaseMs) * time.Millisecond, Since: time.UnixMilli(i.SinceUnixMs),
				Holds: int(i.Holds), Waits: int(i.Waits), Files: int(i.Files), Witnessed: i.Witnessed, Expiring: i.Expiring,
			})
		}
	}
	return sessions, err
}

// ExpireSession orders a session's end. Its locks are freed when its client has heard, or its
// lease has run out.
func (a Admin) ExpireSession(ctx context.Context, id uint64) error {
	_, err := a.session.command(ctx, &wire.Command{Op: &wire.Command_ExpireSession{ExpireSession: &wire.ExpireSession{Session: id}}})
	return err
}

// RemoveMember takes a member out of the cell for good, and revokes its certificate.
func (a Admin) RemoveMember(ctx context.Context, name string) error {
	_, err := a.session.command(ctx, &wire.Command{Op: &wire.Command_RemoveMember{RemoveMember: &wire.Revoke{Name: name}}})
	return err
}

// Verification is how the replicas' states compared at one index of the log.
type Verification = wire.Verification

// Verify has every replica hash its state at one index, which reads all of the cell's data and holds up
// no call. A replica that differs from a majority of the voters then stops.
func (a Admin) Verify(ctx context.Context) (*Verification, error) {
	answer, err := a.session.query(ctx, &wire.Query{Kind: wire.Query_VERIFY})
	return answer.GetVerification(), err
}

// Backup writes the cell's state as of one instant. The timeout bounds each part, not the whole.
func (a Admin) Backup(ctx context.Context, w io.Writer) error {
	defer a.session.pin()()
	for offset, more := uint64(0), true; more; {
		answer, err := a.session.query(ctx, &wire.Query{Kind: wire.Query_BACKUP, AfterNumber: offset})
		if err != nil {
			return err
		}
		if _, err := w.Write(answer.Data); err != nil {
			return err
		}
		offset, more = offset+uint64(len(answer.Data)), answer.More
	}
	return nil
}
