package driver

import (
	"fmt"
	"strings"
	"time"

	"chubby/internal/wire"
)

// Request is one call for a driver to make.
type Request struct {
	On int // the ID of the reply that opened the object
	Do string
	Fields
	Steps []Step
}

// Step is a part of a transaction.
type Step struct {
	Do string
	Fields
}

// Reply is the outcome of a call, which took place between Begin and End.
type Reply struct {
	ID         int
	Status     wire.Code
	Begin, End time.Duration
	Fields
}

// Err returns the call's error as the Go client would.
func (r Reply) Err() error {
	if r.Status == wire.Code_OK {
		return nil
	}
	return wire.Errorf(r.Status, "%s", r.Text("detail"))
}

func (q Request) line(id int) string {
	line := fmt.Sprintf("%d %d %s%s", id, q.On, q.Do, q.encode())
	for _, step := range q.Steps {
		line += " ; " + step.Do + step.encode()
	}
	return line + "\n"
}

func parseRequest(line string) (id int, q Request, err error) {
	parts := strings.Split(line, " ; ")
	q.Steps = make([]Step, len(parts)-1)
	q.Fields, err = decode(parts[0], &id, &q.On, &q.Do)
	for i := 0; i < len(q.Steps) && err == nil; i++ {
		q.Steps[i].Fields, err = decode(parts[i+1], &q.Steps[i].Do)
	}
	return id, q, err
}

func (r Reply) line() string {
	return fmt.Sprintf("%d %d %d %d%s\n", r.ID, r.Status, r.Begin, r.End, r.encode())
}

func parseReply(line string) (r Reply, err error) {
	r.Fields, err = decode(line, &r.ID, &r.Status, &r.Begin, &r.End)
	return r, err
}
