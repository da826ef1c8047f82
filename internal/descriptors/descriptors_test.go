package descriptors

import (
	"context"
	"fmt"
	"log/slog"
	"strings"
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
				if p.Admit(hello, false, log) != nil {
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
			if refusal := p.Admit(&wire.Hello{Status: true}, false, log); refusal != nil {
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

func TestAPrincipalThatLeaksConnectionsKeepsNoOtherOut(t *testing.T) {
	b := NewBudget(4096)
	var places []*Place
	admitAll := func(principal string) (admitted int, refusal *wire.Error) {
		for ; ; admitted++ {
			p := b.Enter(t.Context(), 1)
			p.Own(principal)
			if refusal = p.Admit(&wire.Hello{}, false, slog.New(slog.DiscardHandler)); refusal != nil {
				p.Leave()
				return admitted, refusal
			}
			places = append(places, p)
		}
	}
	if admitted, refusal := admitAll("leaky"); !strings.Contains(refusal.Error(), fmt.Sprintf(`"leaky" has %d of them`, admitted)) {
		t.Errorf("after %d connections: %v", admitted, refusal)
	}
	if admitted, _ := admitAll("other"); admitted != fewConnections {
		t.Errorf("another principal got %d connections", admitted)
	}
	for _, p := range places {
		p.Leave()
		p.Leave()
	}
	if len(b.principals) != 0 {
		t.Errorf("still counted: %v", b.principals)
	}
}

func TestEachAdministratorsProcessGetsOneOfAFewPlaces(t *testing.T) {
	b := NewBudget(1024)
	b.Charge(b.forClients)
	var places []*Place
	expect := func(pid uint32, admin bool, advice string) {
		t.Helper()
		p := b.Enter(t.Context(), 2)
		refusal := p.Admit(&wire.Hello{Pid: pid}, admin, slog.New(slog.DiscardHandler))
		if (refusal == nil) != (advice == "") || !strings.Contains(refusal.GetMessage(), advice) {
			t.Fatalf("process %d got %v; want %q", pid, refusal, advice)
		}
		if p.Keep(1); refusal != nil {
			p.Leave()
		}
		places = append(places, p)
	}
	for range 2 {
		for pid := range uint32(adminPlaces - 1) {
			expect(pid, false, "chubby sessions")
			expect(pid, true, "")
			expect(pid, true, "chubby sessions")
		}
		expect(100, true, "")
		expect(101, true, "ss -xtp")
		for _, p := range places {
			p.Leave()
		}
		if b.used != b.forClients || len(b.overflow) != 0 {
			t.Fatalf("%d descriptors of %d and %d places in the overflow are taken", b.used, b.forClients, len(b.overflow))
		}
	}
}

type closer chan struct{}

func (c closer) Close() error {
	close(c)
	return nil
}

func TestSpareConnectionsGiveWayToClients(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := NewBudget(1024)
		var spares []closer
		for c := make(closer); b.Lend(c) != nil; c = make(closer) {
			spares = append(spares, c)
		}
		if len(spares) != b.forNewSessions() {
			t.Fatalf("%d descriptors were lent, of %d", len(spares), b.forNewSessions())
		}
		for i, spare := range spares {
			if refusal := b.Enter(t.Context(), 1).Admit(&wire.Hello{}, false, slog.New(slog.DiscardHandler)); refusal != nil {
				t.Fatal(refusal)
			}
			if <-spare; b.Lent() != len(spares)-i-1 {
				t.Fatalf("%d clients have left %d of %d spares", i+1, b.Lent(), len(spares))
			}
		}
	})
}
