package master

import "time"

const (
	// fewestToGather is the number of busy callers from which an entry waits for them. Fewer never wait.
	fewestToGather = 16
	// mostToGather is enough commands to make the cost of their entry small beside their own.
	mostToGather = 256
)

// gathering holds an entry back for the commands that are about to come.
//
// A busy caller sends its next command as soon as it has an answer, so those that one entry has answered come back in a
// burst. If the first of them had an entry to itself, the rest would wait a commit behind it, and every replica would
// sync twice. So the next entry waits for most of them, but never for longer than underway.patience.
type gathering struct {
	expected     int // commands that have applied lately, less those that have come since
	lastApplied  int // how many the last entry had
	expectedTill time.Time
	wanted       int // the length of the queue that an entry is waiting for, or 0
}

// noteApplied takes the size of an entry, whose callers are expected back for some time.
func (g *gathering) noteApplied(commands int, within time.Duration) {
	g.expected, g.lastApplied = min(g.expected, g.lastApplied)+commands, commands
	g.expectedTill = time.Now().Add(within)
}

// noteArrival reports whether the queue, with this command, is what an entry was waiting for.
func (g *gathering) noteArrival(queued int) bool {
	g.expected = max(0, g.expected-1)
	return queued == g.wanted
}

// goesOn reports whether the next entry should wait for more commands.
func (g *gathering) goesOn(queued int, u *underway) bool {
	if g.expected > 0 && time.Now().After(g.expectedTill) {
		g.expected = 0
	}
	callers := g.expected + queued + u.commands()
	if g.wanted = callers * 9 / 10; u.slow() {
		g.wanted = callers * 3 / 10 // two entries are under way while a third's callers are answered
	}
	if g.wanted = min(g.wanted, mostToGather, queued+g.expected); callers < fewestToGather || queued >= g.wanted {
		g.wanted = 0
	}
	return g.wanted > 0
}
