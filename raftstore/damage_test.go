package raftstore

import (
	"bytes"
	"errors"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/hashicorp/raft"
)

// filledStore has a branch page, overflow pages, a vote, and four frames of one block at
// the start of the journal's second half which the database lacks.
func filledStore(t *testing.T) (*Store, string, model) {
	s, dir := newStore(t, smallConfig())
	m := model{}.do(t, s, func(m model) operation { return m.setting("CurrentTerm", voteTermKey, voteCandidateKey) })
	m = m.do(t, s, func(m model) operation { return m.appending(1, 900, 900, 900, 900, 900, 900, 900, 7000) })
	return s, dir, m.grow(t, s, 4, 100)
}

const secondHalf = 7 * blockBytes

func TestFlippedJournalByte(t *testing.T) {
	s, dir, m := filledStore(t)
	im, scratch := crashImage(t, s, dir), t.TempDir()
	reopen := func(offset int, want model) error {
		_, err := recovered(t, scratch, image{im.database, flipped(im.journal, offset, 0x10)}, []model{want})
		return err
	}
	for offset := range preambleBytes + 16 {
		wantError(t, reopen(offset, m), ErrDamaged)
	}
	frameLength := frameOverheadBytes + 1 + lengthBytes + recordBytes(m.logs[8])
	for offset := range frameLength {
		wantError(t, reopen(secondHalf+offset%3*blockBytes+offset, m), ErrDamaged)
	}
	must(t, reopen(blockBytes+30, m))                                     // the database covers this frame
	must(t, reopen(secondHalf+3*blockBytes+30, m.deleting(12, 12).after)) // a bad last frame is a tear

	must(t, s.Close())
	im = image{readFile(t, dir, databaseName), readFile(t, dir, journalName)}
	must(t, reopen(secondHalf+3*blockBytes+30, m)) // after Close nothing rests on the journal
}

func TestFlippedDatabaseByteIsDetectedOrHarmless(t *testing.T) {
	s, dir, m := filledStore(t)
	im, scratch := crashImage(t, s, dir), t.TempDir()
	random := rand.New(rand.NewPCG(1, 0))
	detected := 0
	for page := 0; page < len(im.database); page += blockBytes {
		used := len(bytes.TrimRight(im.database[page:page+blockBytes], "\x00"))
		for i := range min(used, 100) {
			offset := i // the page's header and first elements, then anywhere
			if i >= 64 {
				offset = random.IntN(used)
			}
			bad := flipped(im.database, page+offset, 1<<random.IntN(8))
			if _, err := recovered(t, scratch, image{bad, im.journal}, []model{m}); errors.Is(err, ErrDamaged) {
				detected++
			} else if err != nil {
				t.Fatalf("byte %d: %v", page+offset, err)
			}
		}
	}
	if detected < 200 {
		t.Fatalf("only %d flips hit anything", detected)
	}
}

func TestBrokenFilesAreDamage(t *testing.T) {
	s, dir, m := filledStore(t)
	early := crashImage(t, s, dir)
	m = m.grow(t, s, 20, 100)
	im := crashImage(t, s, dir)
	other, otherDir := newStore(t, smallConfig())
	for name, bad := range map[string]image{
		"empty database":           {nil, im.journal},
		"database cut to its meta": {im.database[:2*blockBytes], im.journal},
		"database cut short":       {im.database[:5*blockBytes], im.journal},
		"zeroed database":          {make([]byte, len(im.database)), im.journal},
		"both meta pages":          {flipped(flipped(im.database, 40, 1), blockBytes+40, 1), im.journal},
		"an old database":          {early.database, im.journal},
		"empty journal":            {im.database, nil},
		"journal cut short":        {im.database, im.journal[:secondHalf]},
		"zeroed journal":           {im.database, make([]byte, len(im.journal))},
		"another member's journal": {im.database, crashImage(t, other, otherDir).journal},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := recovered(t, t.TempDir(), bad, []model{m})
			wantError(t, err, ErrDamaged)
			if !strings.Contains(err.Error(), "chubby join") {
				t.Errorf("%q does not say how to rejoin", err)
			}
		})
	}
	for _, name := range []string{journalName, databaseName} {
		scratch := t.TempDir()
		im.install(t, scratch)
		must(t, os.Remove(filepath.Join(scratch, name)))
		_, err := Open(scratch)
		wantError(t, err, ErrDamaged)
		wantError(t, Create(scratch, nil), fs.ErrExist)
	}
}

func TestDamageWhileOpenFailsTheStore(t *testing.T) {
	for name, damage := range map[string]func(entryOffset int) (int, []byte){
		"an entry's byte": func(at int) (int, []byte) { return at, []byte("oops") },
		"a page's header": func(at int) (int, []byte) { return at / blockBytes * blockBytes, bytes.Repeat([]byte{0x7f}, 64) },
	} {
		t.Run(name, func(t *testing.T) {
			s, dir, m := filledStore(t)
			offset, garbage := damage(bytes.Index(crashImage(t, s, dir).database, m.logs[0].Data))
			overwrite(t, dir, databaseName, offset, garbage)
			wantError(t, s.GetLog(1, new(raft.Log)), ErrDamaged)
			<-s.Failed()
			wantError(t, s.StoreLog(entry(13, 9, 1)), ErrDamaged)
		})
	}
}

func TestMoverSurvivesABrokenPage(t *testing.T) {
	s, dir, m := filledStore(t)
	at := bytes.Index(crashImage(t, s, dir).database, m.logs[0].Data)
	overwrite(t, dir, databaseName, at/blockBytes*blockBytes, bytes.Repeat([]byte{0x7f}, 64))
	wantError(t, s.Close(), ErrDamaged)
}

func newerPreamble(magic string) []byte {
	return appendChecksum(order.AppendUint32([]byte(magic), formatVersion+1), 0)
}

func TestNewerFormatIsRefusedUntouched(t *testing.T) {
	s, dir, _ := filledStore(t)
	must(t, s.Close())
	before := readFile(t, dir, databaseName)
	overwrite(t, dir, journalName, 0, newerPreamble(journalMagic))
	_, err := Open(dir)
	wantError(t, err, ErrVersion)
	if !bytes.Equal(before, readFile(t, dir, databaseName)) {
		t.Fatal("the database was changed")
	}
}
