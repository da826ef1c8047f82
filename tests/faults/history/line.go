package history

import (
	"cmp"
	"fmt"
	"strings"
)

// The short form of requests and replies, for timelines and for the histories in the checker's own
// tests. Fields are separated by spaces, and "-" is empty text.
//
//	NUMBER verb timeout_ms path value number sequencer limit delay_ms
//	NUMBER begin end code result text item...

func (r Request) line() string {
	return fmt.Sprintf("%s %d %s %s %d %s %d %d", r.Verb, r.TimeoutMs, dash(r.Path), dash(r.Value), r.Number, dash(r.Sequencer), r.Limit, r.DelayMs)
}

// ParseRequest reads the first form.
func ParseRequest(line string) (number int, r Request, err error) {
	_, err = fmt.Sscan(line, &number, &r.Verb, &r.TimeoutMs, &r.Path, &r.Value, &r.Number, &r.Sequencer, &r.Limit, &r.DelayMs)
	r.Path, r.Value, r.Sequencer = undash(r.Path), undash(r.Value), undash(r.Sequencer)
	return number, r, err
}

// ParseReply reads the second.
func ParseReply(line string) (number int, r Reply, err error) {
	fields, err := fmt.Sscan(line, &number, &r.Begin, &r.End, &r.Code, &r.Result, &r.Text)
	r.Text, r.Items = undash(r.Text), strings.Fields(line)[fields:]
	return number, r, err
}

func dash(text string) string { return cmp.Or(text, "-") }

func undash(text string) string { return strings.TrimPrefix(text, "-") }
