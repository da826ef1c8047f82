package master

import (
	"log/slog"
	"time"

	"chubby/internal/history"
	"chubby/internal/lograte"
	"chubby/internal/state"
	"chubby/internal/wire"
)

// audit writes the notable records of the history to the master's log. Each class has a limit of its own, so
// that a crowd of expiries hides no administrative act.
type audit struct {
	cellActs, pathActs, failures lograte.Limit
}

func newAudit() *audit {
	return &audit{cellActs: lograte.Limit{PerMinute: 6000}, pathActs: lograte.Limit{PerMinute: 600}, failures: lograte.Limit{PerMinute: 600}}
}

func (a *audit) log(logger *slog.Logger, records []state.Notable) {
	for _, r := range records {
		limit, message, args := &a.cellActs, "an administrative act", []any{"action", r.Action}
		switch r.Class {
		case history.Failures:
			limit, message, args = &a.failures, "a session has ended", []any{"reason", r.Detail, "lasted", time.Duration(r.LastedMs) * time.Millisecond}
		case history.PathActs:
			limit, args = &a.pathActs, append(args, "path", r.Path)
		}
		if r.Class != history.Failures && r.Detail != "" {
			args = append(args, "detail", r.Detail)
		}
		if r.Session != 0 {
			args = append(args, "principal", r.Principal, "host", r.Host, "pid", r.PID, "session", r.Session)
		}
		limit.Log(logger, slog.LevelInfo, message, args...)
	}
}

// recordAct puts into the history what a session has done without a command. Nothing waits for it.
func (p *proposer) recordAct(s *session, action string) {
	if p.machine.Version() >= wire.CellVersion2 {
		by := &wire.OpenSession{Principal: s.Principal, Host: s.Host, Pid: s.Pid}
		p.propose(&wire.Command{Op: &wire.Command_RecordAct{RecordAct: &wire.Act{Action: action, Session: s.id, By: by}}}, nil)
	}
}
