package lograte

import (
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestLinesPastTheLimitAreCountedInTheNext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var out strings.Builder
		logger, limit := slog.New(slog.NewTextHandler(&out, nil)), Limit{PerMinute: 2}
		for range 7 {
			limit.Log(logger, slog.LevelInfo, "line")
			time.Sleep(10 * time.Second)
		}
		if text := out.String(); strings.Count(text, "\n") != 3 || !strings.HasSuffix(text, "left_out=4\n") {
			t.Errorf("the log is\n%s", text)
		}
	})
}
