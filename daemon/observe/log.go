// Package observe is what an operator sees of a member: its log, its status and its metrics.
// Nothing here changes the member or the cell.
package observe

import (
	"bytes"
	"cmp"
	"context"
	"io"
	"log/slog"
	"os"
	"sync"
	"time"

	"chubby/daemon/config"
	"chubby/internal/logqueue"
)

// Log is a member's log. Writing to it never blocks.
type Log struct {
	logger *slog.Logger
	queue  *logqueue.Queue
	names  sync.Map // of members, by ID
}

// NewLog makes the log that the settings ask for.
func NewLog(settings config.Settings) *Log {
	handler := func(out io.Writer, options *slog.HandlerOptions) slog.Handler {
		if settings.LogFormat == "json" {
			return slog.NewJSONHandler(out, options)
		}
		return slog.NewTextHandler(out, options)
	}
	// The notice has a handler of its own, so that it appears at any log_level.
	notice := func(dropped uint64) []byte {
		var line bytes.Buffer
		record := slog.NewRecord(time.Now(), slog.LevelWarn, "lines were dropped here, because the log was not taking them", 0)
		record.Add("count", dropped)
		_ = handler(&line, nil).Handle(context.Background(), record) // a buffer cannot fail
		return line.Bytes()
	}
	l := &Log{queue: logqueue.New(cmp.Or[io.Writer](settings.LogTo, os.Stderr), notice)}
	l.logger = slog.New(handler(l.queue, &slog.HandlerOptions{Level: settings.LogLevel, ReplaceAttr: l.replaceID}))
	return l
}

// Logger returns the way to write to the log.
func (l *Log) Logger() *slog.Logger { return l.logger }

// NameMember has the log show a name wherever the attribute "member" is this ID. Package consensus knows only IDs.
func (l *Log) NameMember(id, name string) { l.names.Store(id, name) }

func (l *Log) replaceID(_ []string, attr slog.Attr) slog.Attr {
	if attr.Key == "member" {
		if name, known := l.names.Load(attr.Value.String()); known {
			return slog.Any(attr.Key, name)
		}
	}
	return attr
}

// Flush waits briefly for the last lines to be written.
func (l *Log) Flush() { l.queue.Flush() }
