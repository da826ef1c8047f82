//go:build upgrade

package procs

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"chubby/tests/cell"
	"chubby/tests/faults/history"
)

// operator does errands while faults go on: one at a time, in order, and each again until it has succeeded.
type operator struct {
	*era
	errands     []errand
	busy        bool
	repeats     int // of commands
	lastFailure string
}

// errand starts a piece of work, and returns what ends it, or nil if it cannot be started now.
type errand func(*history.Fault) (end func() (done bool))

// work is the Inject of a Nemesis.Errand.
func (o *operator) work(f *history.Fault) func() {
	if o.busy || len(o.errands) == 0 {
		return nil
	}
	end := o.errands[0](f)
	if end == nil {
		return nil
	}
	o.busy = true
	return func() {
		if o.busy = false; end() {
			o.errands = o.errands[1:]
		}
	}
}

// upgrade stops a member and starts it with another binary, whatever faults the others have.
func (o *operator) upgrade(m *cell.Member, binary string) {
	o.errands = append(o.errands, func(f *history.Fault) func() bool {
		if !o.isUp(m) {
			return nil
		}
		f.Target, m.Binary = "upgrade "+m.Name, binary
		start := o.stop(f, m)
		return func() bool { start(); return true }
	})
}

// outages are the exit codes that faults explain: killed, unavailable, and an unknown outcome.
var outages = []int{-1, 69, 75}

// run has a command succeed. One that is still running when the errand ends is killed.
func (o *operator) run(args ...string) {
	again := false
	o.errands = append(o.errands, func(f *history.Fault) func() bool {
		p := o.launch(f, args)
		return func() bool {
			code := o.end(p, args).Code
			done := code == 0 || again && code == 1 && slices.Contains(args, "revoke") // an earlier run has done it
			cell.Expect(o.t, done || slices.Contains(outages, code), "%s", o.lastFailure)
			if again = !done; again {
				o.repeats++
			}
			return done
		}
	})
}

// interrupt kills a command as soon as it has told of its first step.
func (o *operator) interrupt(args ...string) {
	o.errands = append(o.errands, func(f *history.Fault) func() bool {
		result := o.end(o.launch(f, args), args)
		cell.Expect(o.t, result.Code == 0 || slices.Contains(outages, result.Code), "%s", o.lastFailure)
		return func() bool { return result.Code <= 0 && result.Stderr != "" }
	})
}

// launch returns once the command has said something or has ended, or else after half a second.
func (o *operator) launch(f *history.Fault, args []string) *cell.Process {
	f.Target = strings.Join(args, " ")
	p := o.Spawn(args...)
	for deadline := time.Now().Add(500 * time.Millisecond); p.Running() && p.Stderr() == "" && time.Now().Before(deadline); {
		time.Sleep(time.Millisecond)
	}
	return p
}

func (o *operator) end(p *cell.Process, args []string) cell.Result {
	p.Kill()
	result := p.Wait()
	if result.Code != 0 {
		o.lastFailure = fmt.Sprintf("chubby %q: exit status %d: %s", args, result.Code, result.Stderr)
	}
	return result
}
