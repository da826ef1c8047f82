package daemon

import (
	"bytes"
	"cmp"
	"context"
	"io"
	"log/slog"
	"os"
	"time"

	"chubby/internal/logqueue"
)

// newLogQueue returns the way to the log that never blocks. Its notice of dropped lines passes any log_level.
func (s Settings) newLogQueue() *logqueue.Queue {
	return logqueue.New(cmp.Or[io.Writer](s.LogTo, os.Stderr), func(dropped uint64) []byte {
		var line bytes.Buffer
		record := slog.NewRecord(time.Now(), slog.LevelWarn, "lines were dropped here, because the log was not taking them", 0)
		record.Add("count", dropped)
		_ = s.logHandler(&line, nil).Handle(context.Background(), record) // a buffer cannot fail
		return line.Bytes()
	})
}

func (s Settings) logHandler(out io.Writer, options *slog.HandlerOptions) slog.Handler {
	if s.LogFormat == "json" {
		return slog.NewJSONHandler(out, options)
	}
	return slog.NewTextHandler(out, options)
}

// newLogger writes a member's name where the packages below, which know only IDs, log its ID.
func (m *member) newLogger() *slog.Logger {
	options := &slog.HandlerOptions{Level: m.settings.LogLevel, ReplaceAttr: func(_ []string, attr slog.Attr) slog.Attr {
		if attr.Key == "member" {
			if name, known := m.names.Load(attr.Value.String()); known {
				return slog.Any(attr.Key, name)
			}
		}
		return attr
	}}
	return slog.New(m.settings.logHandler(m.logQueue, options))
}
