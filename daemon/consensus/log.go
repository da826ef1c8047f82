package consensus

import (
	"context"
	"log/slog"
	"strings"

	"github.com/hashicorp/go-hclog"
)

// raftLogger passes Raft's messages to slog. Raft reports routine events as warnings and errors, over and over,
// so all are debug messages except the loss of a quorum. Real faults are logged where they are handled.
type raftLogger struct {
	hclog.Logger
	log *slog.Logger
}

func newRaftLogger(log *slog.Logger) hclog.Logger {
	return raftLogger{hclog.NewNullLogger(), log}
}

func (l raftLogger) Debug(msg string, args ...any) { l.write(msg, args) }
func (l raftLogger) Info(msg string, args ...any)  { l.write(msg, args) }
func (l raftLogger) Warn(msg string, args ...any)  { l.write(msg, args) }
func (l raftLogger) Error(msg string, args ...any) { l.write(msg, args) }
func (l raftLogger) With(args ...any) hclog.Logger { return newRaftLogger(l.log.With(args...)) }

func (l raftLogger) write(msg string, args []any) {
	level := slog.LevelDebug
	if strings.HasPrefix(msg, "failed to contact quorum") {
		level = slog.LevelWarn
	}
	if l.log.Enabled(context.Background(), level) {
		l.log.Log(context.Background(), level, "raft: "+msg, args...)
	}
}
