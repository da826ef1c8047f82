package client

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"chubby/internal/wire"
)

func TestCallThatRunsOutOfTimeAsItsSessionExpiresIsATimeout(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := &Client{}
		c.current.Store(newSession(Options{}, &endpoints{}))
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		_, err := inSession(ctx, c, func(ctx context.Context, s *Session) (*wire.Answer, error) {
			if ctx.Err() == nil {
				return nil, ErrSessionExpired // from the cell, which has yet to tell the session itself
			}
			return s.query(ctx, &wire.Query{Kind: wire.Query_READ, Path: "/f"})
		})
		if !errors.Is(err, ErrTimeout) {
			t.Fatalf("got %v", err)
		}
	})
}
