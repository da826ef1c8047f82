// Package lograte keeps a sort of log line that others can cause at will from filling the log.
package lograte

import (
	"context"
	"log/slog"
	"sync"
	"time"
)

// Limit lets through PerMinute lines in a minute. The next line that passes says how many were left out.
// It is safe for concurrent use.
type Limit struct {
	PerMinute int

	mu      sync.Mutex // guards the rest
	began   time.Time  // the present minute
	lines   int
	leftOut int
}

// Log is logger.Log, within the limit.
func (l *Limit) Log(logger *slog.Logger, level slog.Level, message string, args ...any) {
	if leftOut, pass := l.take(); pass {
		if leftOut > 0 {
			args = append(args, "left_out", leftOut)
		}
		logger.Log(context.Background(), level, message, args...)
	}
}

func (l *Limit) take() (leftOut int, pass bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if now := time.Now(); now.Sub(l.began) >= time.Minute {
		l.began, l.lines = now, 0
	}
	if l.lines >= l.PerMinute {
		l.leftOut++
		return 0, false
	}
	l.lines++
	leftOut, l.leftOut = l.leftOut, 0
	return leftOut, true
}
