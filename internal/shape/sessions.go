package shape

import (
	"context"
	"slices"
	"time"

	"chubby/client"
)

// Session is an item of `chubby sessions`.
type Session struct {
	ID           uint64    `json:"id"`
	Principal    string    `json:"principal"`
	Host         string    `json:"host"`
	PID          int       `json:"pid"`
	LeaseSeconds float64   `json:"lease_seconds"`
	Since        time.Time `json:"since"`
	Holds        int       `json:"holds"`
	Waits        int       `json:"waits"`
	Files        int       `json:"files"`
	Witnessed    bool      `json:"witnessed"`
	Expiring     bool      `json:"expiring"`
}

func SessionOf(s client.SessionInfo) Session {
	return Session{s.ID, s.Principal, s.Host, s.PID, s.Lease.Seconds(), s.Since.UTC(), s.Holds, s.Waits, s.Files, s.Witnessed, s.Expiring}
}

// OtherSessions lists all but the one that asks.
func OtherSessions(s *client.Session, ctx context.Context) ([]client.SessionInfo, error) {
	all, err := s.Sessions(ctx)
	return slices.DeleteFunc(all, func(info client.SessionInfo) bool { return info.ID == s.ID() }), err
}
