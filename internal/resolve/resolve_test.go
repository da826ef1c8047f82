package resolve

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

// server stands in for DNS. Its answer is a list of addresses, "hang", or else empty for a failure.
type server struct {
	answer atomic.Value
	asked  atomic.Int32
}

func newServer(t *testing.T) *server {
	s, real := &server{}, lookUpHost
	lookUpHost = func(ctx context.Context, host string) (ips []netip.Addr, err error) {
		s.asked.Add(1)
		answer := s.answer.Load().(string)
		if answer == "hang" {
			<-ctx.Done()
		}
		if answer == "hang" || answer == "" {
			return nil, &net.DNSError{Name: host, Err: "failed"}
		}
		for ip := range strings.FieldsSeq(answer) {
			ips = append(ips, netip.MustParseAddr(ip))
		}
		return ips, nil
	}
	t.Cleanup(func() { time.Sleep(2 * lookUpTimeout); lookUpHost = real; clear(names) })
	return s
}

func TestLastAnswerStandsInOnlyWhenThereIsNoNewOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newServer(t)
		for _, step := range []struct {
			answer, want string
			wait         time.Duration
		}{
			{"", "[]", 0},
			{"::1 127.0.0.1", "[127.0.0.1:7 [::1]:7]", 0},
			{"127.0.0.2", "[127.0.0.2:7]", 0},
			{"", "[127.0.0.2:7]", 0},
			{"hang", "[127.0.0.2:7]", freshAnswerWait},
			{"hang", "[127.0.0.2:7]", 0}, // the same look-up, which has had its time
		} {
			s.answer.Store(step.answer)
			began := time.Now()
			got, err := Address(t.Context(), "db1:7")
			if fmt.Sprint(got) != step.want || (err != nil) != (got == nil) || time.Since(began) != step.wait {
				t.Fatalf("%+v: got %v (%v) after %v", step, got, err, time.Since(began))
			}
		}
		if asked := s.asked.Load(); asked != 5 {
			t.Errorf("it asked %d times", asked)
		}
	})
}

func TestPreparedNameSurvivesAnOutage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newServer(t)
		s.answer.Store("127.0.0.1")
		for _, address := range []string{"db1:7", "db1:7", "127.0.0.1:7"} {
			Prepare(address)
			synctest.Wait()
		}
		s.answer.Store("hang")
		if _, err := Address(t.Context(), "db1:7"); err != nil || s.asked.Load() != 2 {
			t.Errorf("got %v, after asking %d times", err, s.asked.Load())
		}
	})
}
