package client

import (
	"context"
	"net"
	"testing"
	"testing/synctest"
	"time"

	"chubby/internal/pki"
	"chubby/internal/wire"
)

// withSpare runs a test on endpoints whose session is at a:1, with a spare at b:1. Far is the other end of that.
func withSpare(t *testing.T, test func(t *testing.T, e *endpoints, far net.Conn)) {
	synctest.Test(t, func(t *testing.T) {
		near, far := net.Pipe()
		defer far.Close()
		e := &endpoints{connect: func(context.Context, string) (net.Conn, error) { return near, nil }}
		e.learn("a:1", []string{"a:1", "b:1", "c:1"})
		e.spare.open(e, "b:1")
		time.Sleep(spareJitter)
		synctest.Wait()
		e.connect = func(context.Context, string) (net.Conn, error) { return nil, net.ErrClosed }
		test(t, e, far)
	})
}

func TestASpareIsTriedFirstAndUsedOnce(t *testing.T) {
	withSpare(t, func(t *testing.T, e *endpoints, far net.Conn) {
		for range 20 { // the others come in no order
			if e.all()[0] != "b:1" || e.otherReplicas()[0] != "b:1" {
				t.Fatalf("the addresses are %v, and the other replicas %v", e.all(), e.otherReplicas())
			}
		}
		reach := func(address string, session uint64) net.Conn {
			conn, _ := e.reach(t.Context(), address, &wire.Hello{Session: session}, func() {})
			return conn
		}
		if reach("c:1", 1) != nil || reach("b:1", 0) != nil {
			t.Fatal("the spare was taken for another address, or for no session")
		}
		conn := reach("b:1", 1)
		if conn == nil || reach("b:1", 1) != nil {
			t.Fatal("the spare was not taken just once")
		}
		go func() { _, _ = far.Write([]byte{1}) }()
		if _, err := conn.Read(make([]byte, 1)); err != nil {
			t.Error(err)
		}
	})
}

func TestASpareThatIsOfNoUseIsClosed(t *testing.T) {
	for name, spoil := range map[string]func(*endpoints){
		"the session has gone to its replica": func(e *endpoints) { e.learn("b:1", []string{"b:1", "a:1"}) },
		"the credentials are new":             func(e *endpoints) { e.spare.take("b:1", &pki.Credentials{}) },
		"the session has ended": func(e *endpoints) {
			s := newSession(Options{Clock: func() time.Duration { return time.Hour }}, e)
			s.lease.timer = time.NewTimer(time.Hour)
			s.hangUpLocked()
		},
	} {
		t.Run(name, func(t *testing.T) {
			withSpare(t, func(t *testing.T, e *endpoints, far net.Conn) {
				spoil(e)
				synctest.Wait()
				if open := far.SetDeadline(time.Time{}) == nil; open || e.spare.address() != "" {
					t.Error("the spare is still there")
				}
			})
		})
	}
}

func TestASpareThatIsTurnedAwayIsNotOpenedAgainAtOnce(t *testing.T) {
	withSpare(t, func(t *testing.T, e *endpoints, far net.Conn) {
		far.Close()
		time.Sleep(firstSparePause / 2)
		if e.spare.address() != "" || e.spare.lacking() {
			t.Fatal("the spare is still offered, or asked for again")
		}
		if time.Sleep(firstSparePause); !e.spare.lacking() {
			t.Error("it is never asked for again")
		}
	})
}
