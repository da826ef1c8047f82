package conformance

import (
	"bufio"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"testing"
	"time"

	"chubby/internal/wire"
	"chubby/tests/cell"
	"chubby/tests/conformance/checkout"
)

const (
	interpreterArgument = "interpret"
	maxLineBytes        = 16 << 20
	repeatPause         = 20 * time.Millisecond
)

var languages = []string{"go", "c", "python", "asyncio"}

// opens gives the kind of object that each call returns.
var opens = map[string]string{
	"connect": "session", "lock": "hold", "create": "handle", "open": "handle", "watch": "watch", "follow": "follower",
}

func TestMain(m *testing.M) {
	if len(os.Args) == 2 && os.Args[1] == interpreterArgument {
		interpret()
		return
	}
	cell.Main(m)
}

func TestEveryClientGivesTheScriptsResults(t *testing.T) {
	checkout.Make(t)
	for _, language := range languages {
		t.Run(language, func(t *testing.T) {
			t.Parallel()
			r := startRunner(t, interpreterCommand(t, language))
			for _, l := range readScript(t, language) {
				r.run(l)
			}
			r.finish()
		})
	}
}

func interpreterCommand(t *testing.T, language string) *exec.Cmd {
	switch language {
	case "go":
		self, err := os.Executable()
		cell.OK(t, err)
		return exec.Command(self, interpreterArgument)
	case "c":
		return exec.Command(checkout.CompileC(t, "testdata/interpreter.c"))
	}
	return exec.Command("python3", "-W", "error", "testdata/interpreter.py", language)
}

// fields are the key=value words of a request or a reply.
type fields map[string][]string

func parseFields(text string) fields {
	f := fields{}
	for word := range strings.FieldsSeq(text) {
		key, encoded, _ := strings.Cut(word, "=")
		value, err := url.PathUnescape(encoded)
		if err != nil {
			panic(err)
		}
		f[key] = append(f[key], value)
	}
	return f
}

func (f fields) field(key string) string { return strings.Join(f[key], ",") }

type reply struct{ fields }

func (r reply) status() string {
	code, _ := strconv.Atoi(r.field("status"))
	return strings.ToLower(wire.Code(code).String())
}

// object is what a request has opened, or will.
type object struct{ kind, id string }

// runner takes one interpreter through the script.
type runner struct {
	t     *testing.T
	cell  *cell.Cell
	proxy *cell.Proxy

	process          *cell.Process
	requests, output *os.File
	replies          *bufio.Reader
	sent             int
	unclaimed        map[string]reply // by id
	objects          map[string]object
	variables        map[string]string
	where            string
}

func startRunner(t *testing.T, interpreter *exec.Cmd) *runner {
	c := cell.Start(t, cell.Options{Replicas: 3})
	r := &runner{t: t, cell: c, proxy: c.Members[0].SocketProxy(), unclaimed: map[string]reply{}, objects: map[string]object{}}
	input, requests, err := os.Pipe()
	cell.OK(t, err)
	defer input.Close()
	output, replies, err := os.Pipe()
	cell.OK(t, err)
	defer replies.Close()
	interpreter.Stdin, interpreter.Stdout = input, replies
	r.requests, r.output, r.replies = requests, output, bufio.NewReader(output)
	r.process = checkout.Launch(t, cell.NewTool(t).With("CHUBBY_CELL="+c.Members[0].Socket), interpreter)
	host, err := os.Hostname()
	cell.OK(t, err)
	r.variables = map[string]string{
		"members": c.Addresses(), "proxy": r.proxy.Address, "nowhere": "unix:" + c.TempDir() + "/socket",
		"admin": c.Credentials, "guest": c.Issue("guest", false),
		"pid": strconv.Itoa(r.process.PID()), "host": host, "start": strconv.FormatInt(time.Now().Unix()-1, 10),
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
		return r.mismatch(r.receive(r.object(l.call[1]).id), l.want)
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

func (r *runner) object(name string) object {
	o, known := r.objects[name]
	r.require(known, "%s is no object", name)
	return o
}

// send starts a line's call, and returns the request's id.
func (r *runner) send(l line) string {
	r.sent++
	id := strconv.Itoa(r.sent)
	request := []string{"id=" + id}
	name, verb, isMethod := strings.Cut(l.call[0], ".")
	if isMethod {
		request = append(request, "on="+r.object(name).id, "do="+r.object(name).kind+"."+verb)
	} else {
		verb = name
		request = append(request, "do="+verb)
	}
	parts := split(l.call[1:], ";")
	request = append(request, r.encode(parts[0])...)
	for _, step := range parts[1:] {
		request = append(append(request, ";", "do="+step[0]), r.encode(step[1:])...)
	}
	_, err := fmt.Fprintln(r.requests, strings.Join(request, " "))
	r.require(err == nil, "the interpreter takes no request: %v", err)
	if l.name != "" {
		r.objects[l.name] = object{opens[verb], id}
	}
	return id
}

func (r *runner) encode(arguments []string) (words []string) {
	for _, argument := range arguments {
		key := "path"
		if field := fieldPattern.FindStringSubmatch(argument); field != nil {
			key, argument = field[1], field[3]
		}
		words = append(words, key+"="+url.PathEscape(r.evaluate(argument)))
	}
	return words
}

// receive waits for the reply to a request. Every failure must come with a message.
func (r *runner) receive(id string) reply {
	cell.OK(r.t, r.output.SetReadDeadline(time.Now().Add(cell.Patience)))
	for r.unclaimed[id].fields == nil {
		text, err := r.replies.ReadString('\n')
		r.require(err == nil, "the interpreter gave no reply: %v", err)
		got := reply{parseFields(text)}
		r.unclaimed[got.field("id")] = got
	}
	got := r.unclaimed[id]
	delete(r.unclaimed, id)
	r.require(got.status() == "ok" || got.field("detail") != "", "%s came without a message", got.status())
	return got
}

// finish requires a quiet exit.
func (r *runner) finish() {
	defer r.output.Close()
	cell.OK(r.t, r.requests.Close())
	result := r.process.Wait()
	cell.Expect(r.t, result.Code == 0 && result.Stderr == "", "the interpreter ended with %+v", result)
	cell.Expect(r.t, len(r.unclaimed) == 0, "the script never waited for %v", r.unclaimed)
}
