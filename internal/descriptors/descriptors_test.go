package descriptors

import (
	"context"
	"log/slog"
	"testing"
	"testing/synctest"
	"time"

	"chubby/internal/wire"
)

func TestClientsStayWithinTheirShareAndGiveItBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b, log := NewBudget(1024), slog.New(slog.DiscardHandler)
		places := []*Place{b.Charge(20)}
		admitAll := func(hello *wire.Hello) (admitted int) {
			for ; ; admitted++ {
				p := b.Enter(t.Context(), 2)
				if p.Admit(hello, log) != nil {
					p.Leave()
					return admitted
				}
				places = append(places, p)
			}
		}
		if fresh, resumed := admitAll(&wire.Hello{}), admitAll(&wire.Hello{Session: 1}); fresh != 200 || resumed != 30 || b.Refused() != 2 {
			t.Errorf("admitted %d new sessions and then %d old ones, and refused %d", fresh, resumed, b.Refused())
		}
		for range overflowPlaces {
			p := b.Enter(t.Context(), 2)
			if refusal := p.Admit(&wire.Hello{Status: true}, log); refusal != nil {
				t.Fatal(refusal)
			}
			places = append(places, p)
		}
		ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
		defer cancel()
		if b.Enter(ctx, 2) != nil {
			t.Error("the overflow has no bound")
		}
		for _, p := range places {
			p.Keep(1)
			p.Leave()
			p.Keep(1)
			p.Leave()
		}
		if b.used != 0 || len(b.overflow) != 0 {
			t.Errorf("%d descriptors and %d places in the overflow are still taken", b.used, len(b.overflow))
		}
	})
}
