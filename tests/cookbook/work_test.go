//go:build cookbook

package cookbook

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"testing"

	"chubby/client"
	"chubby/tests/cell"
)

// job stands for the user's work. It prints each item, and fails if another process is at the same one.
const job = `
import fcntl, os, time
def work(item, hold):
    with open(os.path.join(os.environ["SHARED"], str(item)), "w") as file:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        time.sleep(0.02)
        print(item)
`

// crew is three processes that run the same line.
type crew struct {
	*kitchen
	line    string
	hosts   []*host
	members []*cell.Process
	killed  []*cell.Process
}

func (k *kitchen) crew(line string) *crew {
	c, shared := &crew{kitchen: k, line: line}, k.member.TempDir()
	for _, name := range []string{"a", "b", "c"} {
		h := k.host(name, "SHARED="+shared)
		h.write("job.py", job)
		c.hosts, c.members = append(c.hosts, h), append(c.members, h.start(line))
	}
	return c
}

func (c *crew) kill(i int) {
	c.members[i].Kill()
	c.killed = append(c.killed, c.members[i])
}

func (c *crew) restart(i int) { c.members[i] = c.hosts[i].start(c.line) }

// printed returns the whole lines of all that have ever run.
func (c *crew) printed() (lines []string) {
	for _, p := range slices.Concat(c.members, c.killed) {
		lines = append(lines, wholeLines(p.Stdout())...)
	}
	return lines
}

func wholeLines(text string) []string {
	return strings.Fields(text[:strings.LastIndexByte(text, '\n')+1])
}

// await also fails if a member has died by itself.
func (c *crew) await(what string, condition func() bool) {
	c.t.Helper()
	cell.Eventually(c.t, what, func() bool {
		for _, p := range c.members {
			cell.Expect(c.t, p.Running() || slices.Contains(c.killed, p), "a worker has died: %s", p.Stderr())
		}
		return condition()
	})
}

func TestShardsAmongWorkers(t *testing.T) {
	c := newKitchen(t, "Shards among workers").crew("exec python3 shards.py")
	// Once they have settled, each worker goes round its own shards, and those add up to all.
	shared := func(workers ...int) {
		t.Helper()
		before := map[int]int{}
		for _, i := range workers {
			before[i] = len(wholeLines(c.members[i].Stdout()))
		}
		c.await("the shards to be shared out", func() bool {
			var all []string
			for _, i := range workers {
				done := wholeLines(c.members[i].Stdout())[before[i]:]
				if len(done) < 12 {
					return false
				}
				all = append(all, slices.Compact(slices.Sorted(slices.Values(done[len(done)-12:])))...)
			}
			slices.Sort(all)
			return len(all) == 12 && len(slices.Compact(all)) == 12
		})
	}
	shared(0, 1, 2)
	c.kill(0)
	shared(1, 2)
	c.restart(0)
	shared(0, 1, 2)
	c.expireAll()
	shared(0, 1, 2)
	c.outage(func() {})
	shared(0, 1, 2)
}

func TestWorkQueue(t *testing.T) {
	k := newKitchen(t, "A work queue")
	producer, jobs := k.host("producer"), map[string]bool{}
	enqueue := func() {
		for range 4 {
			name := fmt.Sprint("job", len(jobs))
			producer.run("python3 enqueue.py " + name)
			jobs[name] = true
		}
	}
	enqueue()
	alone := k.host("alone", "SHARED="+k.member.TempDir())
	alone.write("job.py", job)
	first := alone.start("exec python3 worker.py")
	cell.Eventually(t, "the jobs in order", func() bool { return first.Stdout() == "job0\njob1\njob2\njob3\n" })

	// This one is killed in the middle of its job.
	first.Kill()
	enqueue()
	alone.write("job.py", "import time\ndef work(item, hold): print(item); time.sleep(600)")
	stuck := alone.start("exec python3 worker.py")
	cell.Eventually(t, "a job to be taken", func() bool { return stuck.Stdout() != "" })
	c := k.crew("exec python3 worker.py")
	c.killed = append(c.killed, first)
	drained := func(left int) {
		t.Helper()
		c.await("the queue to drain", func() bool {
			names, err := k.session.List(cell.Context(t), "/queue")
			return err == nil && len(names) == left
		})
	}
	drained(1)
	stuck.Kill()
	drained(0)
	k.expireAll()
	enqueue()
	drained(0)
	k.outage(func() {})
	enqueue()
	drained(0)
	done := slices.Sorted(slices.Values(c.printed()))
	cell.Expect(t, len(done) <= len(jobs)+2, "jobs were repeated without cause: %q", done)
	cell.Expect(t, slices.Equal(slices.Compact(done), slices.Sorted(maps.Keys(jobs))), "these jobs were done: %q", done)
}

func TestCounter(t *testing.T) {
	k := newKitchen(t, "A counter")
	cell.Write(t, k.session, "/counter", "0")
	c := k.crew("exec python3 -c 'import counter, time\nwhile True: print(counter.next_number()); time.sleep(0.02)'")
	allGoOn := func() {
		t.Helper()
		var before []int
		for _, p := range c.members {
			before = append(before, len(wholeLines(p.Stdout())))
		}
		for i, p := range c.members {
			c.await("more numbers", func() bool { return len(wholeLines(p.Stdout())) > before[i]+3 })
		}
	}
	allGoOn()
	c.kill(0)
	c.restart(0)
	allGoOn()
	k.expireAll()
	allGoOn()
	k.outage(func() {})
	allGoOn()
	for i := range c.members {
		c.kill(i)
	}
	c.members = nil
	given := slices.Sorted(slices.Values(c.printed()))
	cell.Expect(t, len(slices.Compact(slices.Clone(given))) == len(given), "a number was given out twice")
	data, _, err := k.session.Read(cell.Context(t), "/counter")
	cell.OK(t, err)
	const interruptions = 4 + 3 + 3 // the kills, the expiry and the outage can each cost a process one number
	last, _ := strconv.Atoi(string(data))
	cell.Expect(t, last >= len(given) && last <= len(given)+interruptions, "the counter is at %d after %d numbers", last, len(given))
}

func TestBarrier(t *testing.T) {
	k := newKitchen(t, "A barrier")
	a, b, c := k.host("a"), k.host("b"), k.host("c")
	const line = ". ./barrier.sh"
	waiting := []*cell.Process{a.start(line), b.start(line)}
	bothWait := func() {
		cell.Eventually(t, "two to wait", func() bool {
			sessions, err := k.session.Sessions(cell.Context(t))
			cell.OK(t, err)
			return len(slices.DeleteFunc(sessions, func(s client.SessionInfo) bool { return s.PID != waiting[0].PID() && s.PID != waiting[1].PID() })) == 2
		})
	}
	bothWait()
	waiting[0].Kill()
	waiting[0] = a.start(line)
	bothWait()
	k.expireAll()
	bothWait()
	k.outage(func() {
		cell.Expect(t, waiting[0].Running() && waiting[1].Running(), "one went on alone")
		waiting = append(waiting, c.start(line))
	})
	for _, p := range waiting {
		result := p.Wait()
		cell.Expect(t, result.Code == 0, "%+v", result)
	}
}
