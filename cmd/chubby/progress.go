package main

import (
	"fmt"
	"os"
	"time"

	"golang.org/x/term"
)

// progress is an io.Writer that counts bytes and, once a job takes long, reports them on standard
// error: in place on a terminal, and otherwise as an occasional line.
type progress struct {
	label       string
	total, done uint64
	next        time.Time
	inPlace     bool
	shown       bool
}

// newProgress starts counting towards totalBytes, which is 0 where it is not known.
func newProgress(label string, totalBytes uint64) *progress {
	return &progress{label: label, total: totalBytes, next: time.Now().Add(time.Second), inPlace: isTerminal(os.Stderr)}
}

func (p *progress) Write(data []byte) (int, error) {
	p.done += uint64(len(data))
	if time.Now().After(p.next) {
		p.print()
	}
	return len(data), nil
}

func (p *progress) print() {
	text := p.label + ": " + byteSize(p.done)
	if p.total > 0 {
		text += " of " + byteSize(p.total)
	}
	p.shown = true
	if p.inPlace {
		fmt.Fprintf(os.Stderr, "\r%s   ", text)
		p.next = time.Now().Add(200 * time.Millisecond)
	} else {
		notef("%s", text)
		p.next = time.Now().Add(5 * time.Second)
	}
}

// finish ends the report, so that other messages may follow.
func (p *progress) finish() {
	if p.shown && p.inPlace {
		p.print()
		fmt.Fprintln(os.Stderr)
	}
}

func isTerminal(f *os.File) bool { return term.IsTerminal(int(f.Fd())) }
