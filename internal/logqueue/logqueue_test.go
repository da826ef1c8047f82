package logqueue

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

type writerFunc func([]byte) error

func (f writerFunc) Write(line []byte) (int, error) { return len(line), f(line) }

func notice(dropped uint64) []byte { return fmt.Append(nil, "dropped ", dropped) }

func TestStalledLogKeepsTheOldestLinesAndCountsTheRest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var got, want []string
		flowing := make(chan struct{})
		q := New(writerFunc(func(line []byte) error { <-flowing; got = append(got, string(line)); return nil }), notice)
		const lineBytes, kept, excess = 1024, maxQueuedBytes/1024 + 1, 500 // one is being written
		for i := range kept + excess {
			line := fmt.Sprintf("%*d", lineBytes, i)
			fmt.Fprint(q, line)
			synctest.Wait()
			if i < kept {
				want = append(want, line)
			}
		}
		began := time.Now()
		if q.Flush(); time.Since(began) != patience || q.Dropped() != excess {
			t.Errorf("flushing took %v, and %d lines were dropped", time.Since(began), q.Dropped())
		}
		close(flowing)
		q.Flush()
		fmt.Fprint(q, "later")
		q.Flush()
		if want = append(want, "dropped 500", "later"); !slices.Equal(got, want) {
			t.Errorf("got %d lines, want %d; the last are %q", len(got), len(want), got[len(got)-2:])
		}
	})
}

func TestRefusedLinesAreToldOfOnceTheLogWorks(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var got []string
		refusal := io.ErrClosedPipe
		q := New(writerFunc(func(line []byte) error {
			if refusal == nil {
				got = append(got, string(line))
			}
			return refusal
		}), notice)
		fmt.Fprint(q, "one")
		fmt.Fprint(q, "two")
		q.Flush()
		refusal = nil
		fmt.Fprint(q, "three")
		q.Flush()
		if text := strings.Join(got, ", "); text != "dropped 2, three" || q.Dropped() != 2 {
			t.Errorf("got %q, with %d dropped", text, q.Dropped())
		}
	})
}
