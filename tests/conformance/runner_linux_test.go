package conformance

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	"chubby/internal/testkit/driver"
	"chubby/internal/wire"
	"chubby/tests/cell"
	"chubby/tests/conformance/checkout"
)

const repeatPause = 20 * time.Millisecond

var languages = []string{"go", "c", "python", "asyncio"}

func TestMain(m *testing.M) { cell.Main(m) }

func TestEveryClientGivesTheScriptsResults(t *testing.T) {
	checkout.Make(t)
	drivers := checkout.BuildDrivers(t, checkout.Path(t, "."))
	for _, language := range languages {
		t.Run(language, func(t *testing.T) {
			t.Parallel()
			r := startRunner(t, drivers[language])
			for _, l := range readScript(t, language) {
				r.run(l)
			}
			r.finish()
		})
	}
}

// object is a call that has been sent, and then what it has opened.
type object struct {
	driver.Pending
	kind string
}

// runner takes one driver through the script.
type runner struct {
	t       *testing.T
	cell    *cell.Cell
	proxy   *cell.Proxy
	program *cell.Program

	objects   map[string]*object
	unawaited map[*object]string // where each was sent
	variables map[string]string
	where     string
}

func startRunner(t *testing.T, command []string) *runner {
	c := cell.Start(t, cell.Options{Replicas: 3})
	r := &runner{t: t, cell: c, proxy: c.Members[0].SocketProxy(), objects: map[string]*object{}, unawaited: map[*object]string{}}
	r.program = cell.LaunchDriver(t, command, cell.NewTool(t).With("CHUBBY_CELL="+c.Members[0].Socket).Command().Env)
	host, err := os.Hostname()
	cell.OK(t, err)
	r.variables = map[string]string{
		"members": c.Addresses(), "proxy": r.proxy.Address, "nowhere": "unix:" + c.TempDir() + "/socket",
		"admin": c.Credentials, "guest": c.Issue("guest", false),
		"pid": strconv.Itoa(r.program.PID()), "host": host, "start": strconv.FormatInt(time.Now().Unix()-1, 10),
	}
	return r
}

func (r *runner) require(condition bool, format string, args ...any) {
	if !condition {
		r.t.Fatalf("%s\n%s", r.where, fmt.Sprintf(format, args...))
	}
}

func (r *runner) run(l line) {
	r.where = l.where
	switch {
	case l.call[0] == "cell":
		r.disturb(l.call[1])
	case l.background:
		r.send(l)
	default:
		deadline := time.Now().Add(cell.Patience)
		problem := r.attempt(l)
		for l.until && problem != "" && time.Now().Before(deadline) {
			time.Sleep(repeatPause)
			problem = r.attempt(l)
		}
		if problem != "" {
			r.t.Errorf("%s\n%s", l.where, problem)
		}
	}
}

func (r *runner) attempt(l line) (problem string) {
	if l.call[0] == "wait" {
		return r.mismatch(r.receive(r.object(l.call[1])), l.want)
	}
	return r.mismatch(r.receive(r.send(l)), l.want)
}

func (r *runner) disturb(how string) {
	switch how {
	case "stall":
		r.proxy.Drop(cell.BothWays)
	case "heal":
		r.proxy.Heal()
	case "kill":
		for _, m := range r.cell.Members {
			m.Kill()
		}
	case "start":
		for _, m := range r.cell.Members {
			m.Start()
		}
	default:
		r.require(false, "a cell cannot %s", how)
	}
}

func (r *runner) object(name string) *object {
	o, known := r.objects[name]
	r.require(known, "%s is no object", name)
	return o
}

// send starts a line's call.
func (r *runner) send(l line) *object {
	parts := split(l.call[1:], ";")
	q := driver.Request{Do: l.call[0], Fields: r.arguments(parts[0])}
	if name, verb, isMethod := strings.Cut(q.Do, "."); isMethod {
		q.On, q.Do = r.object(name).ID, verb
		if verb != "cancel" {
			q.Do = r.object(name).kind + "." + verb
		}
	}
	for _, step := range parts[1:] {
		q.Steps = append(q.Steps, driver.Step{Do: step[0], Fields: r.arguments(step[1:])})
	}
	o := &object{Pending: r.program.Send(q)}
	r.objects[l.name], r.unawaited[o] = o, l.where
	return o
}

func (r *runner) arguments(words []string) (f driver.Fields) {
	for _, word := range words {
		key := "path"
		if field := fieldPattern.FindStringSubmatch(word); field != nil {
			key, word = field[1], field[3]
		}
		f = f.With(key, r.evaluate(word))
	}
	return f
}

// receive waits for a call's reply. Every failure must come with a message.
func (r *runner) receive(o *object) driver.Reply {
	got, err := o.Wait(cell.Patience)
	r.require(err == nil, "%v", err)
	r.require(got.Status == wire.Code_OK || got.Text("detail") != "", "%v came without a message", got.Status)
	o.kind = got.Text("opened")
	delete(r.unawaited, o)
	return got
}

// finish requires a quiet exit.
func (r *runner) finish() {
	cell.Expect(r.t, len(r.unawaited) == 0, "the script never waited for %v", r.unawaited)
	cell.OK(r.t, r.program.Input.Close())
	result := r.program.Wait()
	cell.Expect(r.t, result.Code == 0 && result.Stderr == "", "the driver ended with %+v", result)
}
