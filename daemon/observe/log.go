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
	"sync/atomic"
	"time"

	"chubby/daemon/config"
	"chubby/internal/logqueue"
)

// Log is a member's log. Writing to it never blocks.
type Log struct {
	logger *slog.Logger
	queue  *logqueue.Queue
	names  sync.Map // of members, by ID
	level  slog.LevelVar
	asJSON atomic.Bool
}

// NewLog makes the log that the settings ask for.
func NewLog(settings config.Settings) *Log {
	l := &Log{}
	l.Configure(settings)
	// The notice has a handler of its own, so that it appears at any log_level.
	notice := func(dropped uint64) []byte {
		var line bytes.Buffer
		record := slog.NewRecord(time.Now(), slog.LevelWarn, "lines were dropped here, because the log was not taking them", 0)
		record.Add("count", dropped)
		_ = l.newHandler(&line, nil).Handle(context.Background(), record) // a buffer cannot fail
		return line.Bytes()
	}
	l.queue = logqueue.New(cmp.Or[io.Writer](settings.LogTo, os.Stderr), notice)
	l.logger = slog.New(l.newHandler(l.queue, &slog.HandlerOptions{Level: &l.level, ReplaceAttr: l.replaceID}))
	return l
}

// Configure changes the level and the format.
func (l *Log) Configure(settings config.Settings) {
	l.level.Set(settings.LogLevel.Level())
	l.asJSON.Store(settings.LogFormat == "json")
}

// Announce writes a line at any level. It is for the answer to an operator's request.
func (l *Log) Announce(message string, args ...any) {
	record := slog.NewRecord(time.Now(), slog.LevelInfo, message, 0)
	record.Add(args...)
	_ = l.logger.Handler().Handle(context.Background(), record) // the queue takes every line
}

func (l *Log) newHandler(out io.Writer, options *slog.HandlerOptions) slog.Handler {
	return eitherFormat{slog.NewTextHandler(out, options), slog.NewJSONHandler(out, options), &l.asJSON}
}

// eitherFormat lets the format change under loggers that are in use.
type eitherFormat struct {
	text, json slog.Handler
	asJSON     *atomic.Bool
}

func (h eitherFormat) Enabled(ctx context.Context, level slog.Level) bool {
	return h.text.Enabled(ctx, level)
}

func (h eitherFormat) Handle(ctx context.Context, record slog.Record) error {
	if h.asJSON.Load() {
		return h.json.Handle(ctx, record)
	}
	return h.text.Handle(ctx, record)
}

func (h eitherFormat) WithAttrs(attrs []slog.Attr) slog.Handler {
	return eitherFormat{h.text.WithAttrs(attrs), h.json.WithAttrs(attrs), h.asJSON}
}

func (h eitherFormat) WithGroup(name string) slog.Handler {
	return eitherFormat{h.text.WithGroup(name), h.json.WithGroup(name), h.asJSON}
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
