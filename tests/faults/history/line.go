package history

import (
	"cmp"
	"fmt"
	"strings"
)

// The line protocol of workers. Fields are separated by spaces, "-" is empty text, and times are
// nanoseconds of CLOCK_BOOTTIME. A reply has the number of its request.
//
//	NUMBER verb timeout_ms path value number sequencer limit delay_ms
//	NUMBER begin end code result text item...

// Line returns the request as a worker reads it.
func (r Request) Line(number int) string {
	return fmt.Sprintln(number, r.Verb, r.TimeoutMs, dash(r.Path), dash(r.Value), r.Number, dash(r.Sequencer), r.Limit, r.DelayMs)
}

// ParseRequest undoes Request.Line.
func ParseRequest(line string) (number int, r Request, err error) {
	_, err = fmt.Sscan(line, &number, &r.Verb, &r.TimeoutMs, &r.Path, &r.Value, &r.Number, &r.Sequencer, &r.Limit, &r.DelayMs)
	r.Path, r.Value, r.Sequencer = undash(r.Path), undash(r.Value), undash(r.Sequencer)
	return number, r, err
}

// Line returns the reply as a worker writes it.
func (r Reply) Line(number int) string {
	return fmt.Sprintln(number, int64(r.Begin), int64(r.End), int32(r.Code), r.Result, dash(r.Text), strings.Join(r.Items, " "))
}

// ParseReply undoes Reply.Line.
func ParseReply(line string) (number int, r Reply, err error) {
	fields, err := fmt.Sscan(line, &number, &r.Begin, &r.End, &r.Code, &r.Result, &r.Text)
	r.Text, r.Items = undash(r.Text), strings.Fields(line)[fields:]
	return number, r, err
}

func dash(text string) string { return cmp.Or(text, "-") }

func undash(text string) string { return strings.TrimPrefix(text, "-") }
