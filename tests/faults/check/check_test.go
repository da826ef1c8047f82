package check

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	. "chubby/tests/faults/history"
)

// story makes a history of lines "SESSION request -> begin end code result text item...", with the
// request as in the line protocol and times in seconds. Sessions 1 to 3 have a lease of 6 s.
func story(t *testing.T, text string) *History {
	t.Helper()
	h := &History{}
	for id := range 3 {
		text = fmt.Sprintf("%d connect 0 - - 6000 - 0 0 -> 0 0 0 %[1]d -\n%s", id+1, text)
	}
	for line := range strings.Lines(strings.ReplaceAll(strings.TrimSpace(text), "\n\n", "\n")) {
		asked, heard, _ := strings.Cut(line, "->")
		session, request, err := ParseRequest(asked)
		_, reply, replyErr := ParseReply("0 " + heard)
		if err != nil || replyErr != nil {
			t.Fatalf("bad line %q: %v, %v", line, err, replyErr)
		}
		reply.Begin, reply.End = reply.Begin*time.Second, reply.End*time.Second
		h.Ops = append(h.Ops, &Op{Client: fmt.Sprint("c", session), Session: int64(session), Request: request, Reply: reply})
	}
	return h
}

// Codes: 1 not found, 4 conflict, 5 timeout, 6 busy, 8 stale, 10 unknown.
var stories = []struct {
	name string
	want error
	text string
}{
	{"a stale cached read", ErrFiles, `
		1 write 9 /d/a x -1 - 0 0 -> 1 2 0 10 -
		1 write 9 /d/a y -1 - 0 0 -> 3 4 0 11 -
		2 peek 0 /d/a - 0 - 0 0 -> 5 5 0 10 x`},
	{"half a transaction", ErrFiles, `
		1 commit 9 /d/a x -1 - 0 0 -> 1 2 0 10 -
		2 list 9 /d - 0 - 0 0 -> 3 4 0 0 - a`},
	{"a torn tree", ErrFiles, `
		1 commit 9 /d/a x -1 - 0 0 -> 1 4 0 10 -
		2 tree 9 / - 0 - 0 0 -> 2 3 0 10 - /d/b=x`},
	{"a copy that trails", nil, `
		2 follow 9 / - 0 - 0 0 -> 1 2 0 0 -
		1 write 9 /d/a x -1 - 0 0 -> 3 4 0 10 -
		1 write 9 /d/a y -1 - 0 0 -> 5 6 0 11 -
		2 copy 0 / - 0 - 0 0 -> 7 7 0 10 - /d/a=x`},
	{"a first copy older than its follower", ErrFiles, `
		1 write 9 /d/a x -1 - 0 0 -> 1 2 0 10 -
		2 follow 9 / - 0 - 0 0 -> 3 4 0 0 -
		2 copy 0 / - 0 - 0 0 -> 5 5 0 0 -`},
	{"a copy that has missed a change", ErrFiles, `
		2 follow 9 / - 0 - 0 0 -> 1 2 0 0 -
		1 write 9 /d/a x -1 - 0 0 -> 3 4 0 10 -
		1 write 9 /once/y y 0 - 0 0 -> 5 6 0 11 -
		2 copy 0 / - 0 - 0 0 -> 7 7 0 11 - /once/y=y`},
	{"a revision that does not rise", ErrTrees, `
		1 write 9 /d/a x -1 - 0 0 -> 1 2 0 10 -
		2 tree 9 / - 0 - 0 0 -> 3 4 0 10 - /d/a=x
		1 delete 9 /d/a - 0 - 0 0 -> 5 6 0 0 -
		2 tree 9 / - 0 - 0 0 -> 7 8 0 10 -`},
	{"a condition ignored", ErrFiles, `
		1 write 9 /d/a x -1 - 0 0 -> 1 2 0 10 -
		2 write 9 /d/a y 9 - 0 0 -> 3 4 0 11 -`},
	{"unknown outcomes, each way", nil, `
		1 write 9 /d/a x -1 - 0 0 -> 1 2 10 0 -
		3 write 9 /d/b y -1 - 0 0 -> 1 2 10 0 -
		2 read 9 /d/a - 0 - 0 0 -> 3 4 1 0 -
		2 read 9 /d/a - 0 - 0 0 -> 5 6 0 10 x
		3 read 9 /d/b - 0 - 0 0 -> 7 8 1 0 -`},
	{"a write that applies after a later call", ErrFiles, `
		1 write 9 /d/a x -1 - 0 0 -> 1 2 10 0 -
		1 read 9 /d/b - 0 - 0 0 -> 3 4 1 0 -
		2 read 9 /d/a - 0 - 0 0 -> 5 6 1 0 -
		2 read 9 /d/a - 0 - 0 0 -> 7 8 0 10 x`},
	{"a live session's file gone", ErrFiles, `
		1 create 9 /d/e x 0 - 0 0 -> 1 2 0 0 -
		2 read 9 /d/e - 0 - 0 0 -> 3 4 1 0 -
		1 state 0 - - 0 - 0 0 -> 5 5 0 0 safe`},
	{"a guard that passes after the release", ErrLocks, `
		1 lock 9 /l x 0 - 0 0 -> 1 2 0 10 -
		1 release 9 /l - 10 - 0 0 -> 3 4 0 0 -
		1 read 9 /d/a - 0 - 0 0 -> 5 6 1 0 -
		2 write 9 /d/a y -1 seq1:c:10:x:/l 0 0 -> 7 8 0 11 -`},
	{"a live session's hold gone", ErrLocks, `
		1 lock 9 /l x 0 - 0 0 -> 1 2 0 10 -
		2 check 9 - - 0 seq1:c:10:x:/l 0 0 -> 3 4 8 0 -
		1 state 0 - - 0 - 0 0 -> 5 5 0 0 safe`},
	{"valid after a forced hand-over", ErrOverlap, `
		1 lock 9 /l x 0 - 0 0 -> 1 2 0 10 -
		3 force 9 /l - 0 - 0 0 -> 3 4 0 0 -
		2 lock 9 /l y 0 - -1 0 -> 5 6 0 11 -
		1 valid 0 /l - 10 - 0 0 -> 7 7 0 0 -`},
	{"three in a semaphore for two", ErrOverlap, `
		1 lock 9 /l x 0 - 2 0 -> 1 2 0 10 -
		2 lock 9 /l y 0 - -1 0 -> 3 4 0 11 -
		3 lock 9 /l z 0 - -1 0 -> 5 6 0 12 -
		1 valid 0 /l - 10 - 0 0 -> 7 7 0 0 -
		2 valid 0 /l - 11 - 0 0 -> 7 7 0 0 -`},
	{"no lock-delay", ErrLockDelay, `
		1 lock 9 /l x 0 - 0 9000 -> 1 2 0 10 -
		2 lock 9 /l y 0 - 0 0 -> 5 6 0 11 -`},
	{"a falling token", ErrTokens, `
		1 lock 9 /l x 0 - 0 0 -> 1 2 0 11 -
		2 lock 9 /m y 0 - 0 0 -> 3 4 0 10 -`},
	{"a waiter overtaken", ErrOrder, `
		1 lock 9 /l x 0 - 0 0 -> 1 9 0 11 -
		3 waiters 9 /l - 0 - 0 0 -> 2 3 0 0 - x
		2 lock 9 /l y 0 - 0 0 -> 4 5 0 10 -`},
	{"a write that meets itself", ErrOnce, `
		1 write 9 /once/x x 0 - 0 0 -> 1 2 4 0 -`},
	{"a write applied twice", ErrOnce, `
		1 write 9 /d/a x -1 - 0 0 -> 1 4 0 11 -
		2 read 9 /d/a - 0 - 0 0 -> 2 3 0 10 x`},
	{"a lost write", ErrOnce, `
		1 write 9 /once/x x 0 - 0 0 -> 1 2 0 10 -
		2 list 9 /once - 0 - 0 0 -> 3 4 1 0 -`},
	{"a gap in a watch", ErrMissed, `
		2 watch 9 / - 0 - 0 0 -> 1 2 0 0 -
		1 write 9 /once/x x 0 - 0 0 -> 3 4 0 10 -
		1 write 9 /once/y y 0 - 0 0 -> 5 6 0 11 -
		2 poll 0 - - 0 - 0 0 -> 7 7 0 0 - /once/y`},
	{"a read older than its event", ErrMissed, `
		2 watch 9 / - 0 - 0 0 -> 1 2 0 0 -
		1 write 9 /once/x x 0 - 0 0 -> 3 9 0 10 -
		2 poll 0 - - 0 - 0 0 -> 4 4 0 0 - /once/x
		2 read 9 /once/x - 0 - 0 0 -> 5 6 1 0 -`},
	{"a waiter that had given up", ErrOrphan, `
		1 lock 9 /l x 0 - 0 0 -> 1 2 6 0 -
		1 waiters 9 /l - 0 - 0 0 -> 3 4 0 0 -
		2 waiters 9 /l - 0 - 0 0 -> 5 6 0 0 - x`},
	{"an empty lock that is busy", ErrOrphan, `
		1 lock 0 /l x 0 - 0 0 -> 1 2 6 0 -`},
	{"an expiry out of the blue", ErrExpiry, `
		1 state 0 - - 0 - 0 0 -> 9 9 0 0 expired`},
	{"an expiry by order", nil, `
		2 expire 9 - - 1 - 0 0 -> 1 2 0 0 -
		1 state 0 - - 0 - 0 0 -> 9 9 0 0 dropped`},
}

func TestStories(t *testing.T) {
	for _, s := range stories {
		if err := All(story(t, s.text)); !errors.Is(err, s.want) {
			t.Errorf("%s: got %v, want %v", s.name, err, s.want)
		}
	}
}

func TestFindingsAboutTheCell(t *testing.T) {
	for want, h := range map[error]*History{
		ErrDiverged: {Replicas: []Replica{{Digest: "x"}, {Digest: "y"}}},
		ErrRaft:     {Breaches: []string{"a term fell"}},
		ErrProgress: {Stuck: []string{"c1"}},
		ErrTokens:   {Floor: 10, Ops: story(t, "1 lock 9 /l x 0 - 0 0 -> 1 2 0 10 -").Ops},
		ErrOrphan:   {Ops: []*Op{{Client: Auditor, Request: Request{Verb: Read, Path: "/d/e"}}}},
	} {
		if err := All(h); !errors.Is(err, want) {
			t.Errorf("got %v, want %v", err, want)
		}
	}
}

func TestBeingCutOffExplainsOnlyAnExpiryAfterJeopardy(t *testing.T) {
	for state, want := range map[string]error{"expired": nil, Dropped: ErrExpiry} {
		h := story(t, "1 state 0 - - 0 - 0 0 -> 9 9 0 0 "+state)
		h.Faults = []Fault{{End: 8 * time.Second, Severs: []string{"c1"}}}
		if err := All(h); !errors.Is(err, want) {
			t.Errorf("%s: got %v, want %v", state, err, want)
		}
	}
}

func TestASearchThatRunsOutOfTimeFails(t *testing.T) {
	defer func(limit time.Duration) { searchLimit = limit }(searchLimit)
	searchLimit = time.Millisecond
	text := ""
	for i := range 60 {
		text += fmt.Sprintf("1 write 9 /d/a v%d -1 - 0 0 -> 1 2 10 0 -\n", i)
	}
	if err := All(story(t, text+"2 read 9 /d/a - 0 - 0 0 -> 3 4 0 10 never")); !errors.Is(err, ErrUndecided) {
		t.Errorf("got %v, want %v", err, ErrUndecided)
	}
}
