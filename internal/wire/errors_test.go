package wire

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"
)

func TestErrorsMatchByCode(t *testing.T) {
	busy := fmt.Errorf("wrapped: %w", Errorf(Code_LOCK_BUSY, "busy"))
	if !errors.Is(busy, &Error{Code: Code_TIMEOUT}) || errors.Is(Errorf(Code_TIMEOUT, ""), &Error{Code: Code_LOCK_BUSY}) {
		t.Error("a busy lock is a timeout, and not the other way round")
	}
	for err, want := range map[error]Code{nil: Code_OK, busy: Code_LOCK_BUSY, io.EOF: Code_INTERNAL} {
		if got := ToError(err).GetCode(); got != want {
			t.Errorf("%v has the code %v, want %v", err, got, want)
		}
	}
}

func TestEntryOfANewerVersionIsRefused(t *testing.T) {
	data, _ := (&Batch{Version: NewestCellVersion + 1}).MarshalVT()
	if _, err := ParseBatch(data); err == nil || !strings.Contains(err.Error(), "upgrade") {
		t.Errorf("got the error %v", err)
	}
}
