package state

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"testing"
	"testing/iotest"

	"chubby/internal/wire"
)

// sample returns a machine with something of every sort that a snapshot holds.
func sample(t *testing.T) *Machine {
	s := newStory(t, wire.CellVersion1)
	for _, line := range [][]string{
		{"open", "a", "admin"}, {"open", "b"}, {"open", "c"},
		{"a", "write", "/d/f", "data=contents", ";", "set_acl", "/d", "acl.admin=b"},
		{"a", "add_invitation", "id=i", "secret_hash=s", "ttl_ms=9", "agent"},
		{"a", "add_credential", "id=c", "name=app"},
		{"master", "enrol", "invitation=i", "secret_hash=s", "member.id=m2", "member.name=two", "member.agent"},
		{"c", "create", "/e", "ephemeral"}, {"c", "acquire", "/l", "lock_delay_ms=5"}, {"master", "end_session", "session=c"},
		{"b", "acquire", "/l", "note=n"}, {"b", "acquire", "/m"}, {"b", "acquire", "/n"}, {"b#5", "acquire", "/s", "shared", "limit=2"},
		{"a", "force_release", "/m"}, {"a", "force_release", "/n"}, {"master", "evict", "session=b", "request=3"},
		{"master", "set_caching", "sessions=b", "caching"},
	} {
		s.run(line)
	}
	return s.m
}

const storedSample = "testdata/version1.snapshot"

// Backups outlive programs: a change of format needs a new version, and this file must stay readable.
func TestFormatIsStable(t *testing.T) {
	stored, err := os.ReadFile(storedSample)
	if err != nil {
		t.Fatal(err)
	}
	m := restore(t, stored)
	audit(t, m)
	const b = 3
	if info, _ := m.Session(b); !info.Caching || !slices.Equal(m.ForcedRequests(b), []uint64{2, 3}) {
		t.Errorf("session: %v, marks: %v", info, m.ForcedRequests(b))
	}
	if a := m.Query(b, &wire.Query{Path: "/d/f"}); string(a.Data) != "contents" {
		t.Errorf("read %v", a)
	}
	if !bytes.Equal(peek(t, sample(t)), stored) {
		t.Error("the same commands now give another snapshot")
	}
}

func wantRefusal(t *testing.T, b []byte, reasons ...error) {
	t.Helper()
	_, err := Restore(bytes.NewReader(b))
	if !slices.ContainsFunc(reasons, func(reason error) bool { return errors.Is(err, reason) }) {
		t.Fatalf("got %v, want one of %v", err, reasons)
	}
}

func TestEveryTruncationAndDamagedByteIsNamed(t *testing.T) {
	good := peek(t, sample(t))
	firstLength := len(snapshotMagic) + 2*wordBytes
	lastLength := len(good) - 2*wordBytes
	for i := range good {
		wantRefusal(t, good[:i], ErrTruncated)
		bad := slices.Clone(good)
		bad[i] ^= 1 << (i % 8)
		switch {
		case i < len(snapshotMagic):
			wantRefusal(t, bad, ErrNotSnapshot)
		case i >= firstLength && i < firstLength+wordBytes, i >= lastLength && i < lastLength+wordBytes:
			wantRefusal(t, bad, ErrDamaged, ErrTruncated)
		default:
			wantRefusal(t, bad, ErrDamaged)
		}
	}
	wantRefusal(t, append(good, 0), ErrDamaged)
	wantRefusal(t, []byte("hello\n"), ErrNotSnapshot)
}

func TestSwappedBlocksAreDamage(t *testing.T) {
	m := New()
	data := make([]byte, 4*blockBytes)
	data[blockBytes+blockBytes/2] = 1
	connect(m, "a").call(editCommand(writeStep("/f", data)))
	b := peek(t, m)
	const frame = blockBytes + 2*wordBytes
	second := len(snapshotMagic) + 2*wordBytes + frame
	wantRefusal(t, slices.Concat(b[:second], b[second+frame:second+2*frame], b[second:second+frame], b[second+2*frame:]), ErrDamaged)
}

func TestNewerFormatIsRefused(t *testing.T) {
	var b bytes.Buffer
	(&blockWriter{w: &b}).seal(binary.BigEndian.AppendUint32([]byte(snapshotMagic), wire.NewestCellVersion+1))
	wantRefusal(t, b.Bytes(), ErrNewerFormat)
}

func TestErrorsOfTheMediumArePassedOn(t *testing.T) {
	broken := errors.New("broken disk")
	r, w := io.Pipe()
	r.CloseWithError(broken)
	if _, err := New().Snapshot().WriteTo(w); !errors.Is(err, broken) {
		t.Errorf("WriteTo: %v", err)
	}
	if _, err := Restore(io.MultiReader(bytes.NewReader(peek(t, New())[:30]), iotest.ErrReader(broken))); !errors.Is(err, broken) {
		t.Errorf("Restore: %v", err)
	}
}

// The collections here are large enough to have inner nodes that split and merge.
func TestSnapshotIsWrittenWhileCommandsApply(t *testing.T) {
	m := New()
	var clients []*client
	churn := func() {
		for i := range 1000 {
			c := connect(m, "a")
			path := fmt.Sprintf("/d/%d", c.id*7919%1500)
			c.call(editCommand(writeStep(path, nil), &wire.Step{Kind: wire.Step_CREATE, Path: path + "e", Ephemeral: true, Replace: true}))
			c.call(acquireCommand(&wire.Acquire{Path: "/l"}))
			if clients = append(clients, c); i%2 == 0 {
				clients[0].call(&wire.Command{Op: &wire.Command_CloseSession{}})
				clients = clients[1:]
			}
		}
	}
	for range 3 {
		want, s, written := peek(t, m), m.Snapshot(), make(chan []byte)
		go func() {
			var b bytes.Buffer
			_, _ = s.WriteTo(&b)
			written <- b.Bytes()
		}()
		churn()
		apply(m, chores(m.Outstanding())[:300]...)
		if !bytes.Equal(<-written, want) || !bytes.Equal(encode(t, s), want) {
			t.Fatal("the snapshot has changed")
		}
		audit(t, m)
	}
}
