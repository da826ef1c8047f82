package state

import (
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"io"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"chubby/internal/wire"
)

var raising = &wire.Batch{Term: 1, Commands: []*wire.Command{{Op: &wire.Command_RaiseVersion{RaiseVersion: &wire.RaiseVersion{Version: wire.NewestCellVersion}}}}}

func raise(m *Machine) { apply(m, raising.Commands...) }

// closedAfterFilling returns a machine of version 1 in which each file of /d has other lists than /d.
func closedAfterFilling(t tester, files int) (admin *client) {
	m := atVersion(New(), wire.CellVersion1)
	admin = &client{m: m, id: apply(m, openCommand(&wire.OpenSession{Admin: true})).Opened[0]}
	for i := range files {
		wantCode(t, admin.call(editCommand(writeStep(fmt.Sprintf("/d/file-%07d", i), nil))), wire.Code_OK)
	}
	wantCode(t, admin.call(editCommand(&wire.Step{Kind: wire.Step_SET_ACL, Path: "/d", Acl: &wire.AclChange{Read: &wire.Principals{}}})), wire.Code_OK)
	return admin
}

func TestPreparingAnEntryChangesNoResult(t *testing.T) {
	var states [][]byte
	for _, prepare := range []func(*Machine, *wire.Batch){(*Machine).Prepare, func(*Machine, *wire.Batch) {}} {
		for _, ignoredFirst := range []bool{false, true} {
			admin := closedAfterFilling(t, 200)
			m, term := admin.m, uint64(2) // in which the entry is ignored
			if ignoredFirst {
				prepare(m, raising)
			}
			m.Apply(m.Index()+1, term, raising)
			wantCode(t, admin.call(deleteCommand("/d/file-0000007")), wire.Code_OK)
			if !ignoredFirst {
				prepare(m, raising)
			}
			raise(m)
			wantCode(t, admin.call(editCommand(&wire.Step{Kind: wire.Step_SET_QUOTA, Path: "/d/file-0000003", QuotaBytes: 1000})), wire.Code_OK)
			if _, quota := m.scopeAt("/d/file-0000004").rule.own(); quota != 0 {
				t.Fatal("a change to one file's rule has reached another's")
			}
			audit(t, m)
			states = append(states, peek(t, m))
		}
	}
	if len(slices.CompactFunc(states, bytes.Equal)) != 1 {
		t.Error("the states differ")
	}
}

// The first release wrote this log: random commands, then some that later versions treat otherwise. Each
// record is a length, an entry, and the first bytes of the SHA-256 of that release's snapshot after it.
func TestReleasedLogReplaysToTheSameStates(t *testing.T) {
	const sumBytes = 3
	packed, err := os.ReadFile("testdata/version1.log.gz")
	if err != nil {
		t.Fatal(err)
	}
	reader, err := gzip.NewReader(bytes.NewReader(packed))
	if err != nil {
		t.Fatal(err)
	}
	log, err := io.ReadAll(reader)
	if err != nil {
		t.Fatal(err)
	}
	m := atVersion(Found(founder), wire.CellVersion1)
	for len(log) > 0 {
		size, n := binary.Uvarint(log)
		entry, rest := log[n:][:size], log[n:][size:]
		batch, err := wire.ParseBatch(entry)
		if err != nil {
			t.Fatal(err)
		}
		m.Apply(m.Index()+1, 1, batch)
		if sum := sha256.Sum256(peek(t, m)); !bytes.Equal(sum[:sumBytes], rest[:sumBytes]) {
			t.Fatalf("entry %d leaves another state than it did in the release: %.300v", m.Index(), batch)
		}
		log = rest[sumBytes:]
	}
	if m.Index() < 3000 {
		t.Fatalf("the log has only %d entries", m.Index())
	}
	raise(m)
	audit(t, m)
}

func TestRaisingTheVersionKeepsTheState(t *testing.T) {
	m := sample(t)
	indexes := func(m *Machine) string { // without the ACLs, whose users go from nodes to rules
		return regexp.MustCompile(`(?m)^".*\n`).ReplaceAllString(indexes(m), "")
	}
	before := indexes(m)
	raise(m)
	audit(t, m)
	_, after, _ := strings.Cut(indexes(m), "\n") // the first line has the version and the sizes
	if m.Version() != wire.NewestCellVersion || !strings.HasSuffix(before, after) {
		t.Fatalf("version %d; the indexes went from\n%s\nto\n%s", m.Version(), before, after)
	}
	if got := m.Roster().Credentials[0].Addresses; !slices.Equal(got, []string{founder.Address}) {
		t.Errorf("the old credentials are taken to name %q", got)
	}
}

func TestNodesPastTheDepthLimitStayUsable(t *testing.T) {
	m := atVersion(New(), wire.CellVersion1)
	c, deep := connect(m, "a"), strings.Repeat("/d", 2000)
	wantCode(t, c.call(editCommand(writeStep(deep, nil))), wire.Code_OK)
	raise(m)
	wantCode(t, c.call(editCommand(writeStep(deep, []byte("new")))), wire.Code_OK)
	if a := m.Query(c.id, &wire.Query{Path: deep}); string(a.Data) != "new" {
		t.Fatalf("read %v", a)
	}
	wantCode(t, c.call(editCommand(writeStep(deep+"2", nil))), wire.Code_LIMIT_EXCEEDED)
	wantCode(t, c.call(editCommand(slices.Repeat([]*wire.Step{writeStep(deep, nil)}, 33)...)), wire.Code_LIMIT_EXCEEDED)
	wantCode(t, c.call(editCommand(&wire.Step{Kind: wire.Step_DELETE, Path: deep})), wire.Code_OK)
	wantCode(t, c.call(deleteCommand("/d")), wire.Code_OK)
	if audit(t, m); m.Stats().Nodes != 1 {
		t.Fatalf("%d nodes are left", m.Stats().Nodes)
	}
}
