// Package gateways tests `chubby http` and `chubby ui`, as real processes in front of real daemons.
package gateways

import (
	"bufio"
	"context"
	"encoding/json"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"chubby/client"
	"chubby/internal/local"
	"chubby/tests/cell"
)

func TestMain(m *testing.M) { cell.Main(m) }

// gateway is a running `chubby http` or `chubby ui`.
type gateway struct {
	*cell.Process
	t       *testing.T
	address string // as it was printed
	base    string
	token   string
	client  *http.Client
}

// start returns a cell of one replica, an administrator's session, and a gateway that reaches the cell by its socket.
func start(t *testing.T, flags ...string) (*cell.Cell, *client.Session, *gateway) {
	t.Parallel()
	c := cell.Start(t, cell.Options{Replicas: 1})
	return c, c.Connect(client.Options{}), startHTTP(t, c.Tool, append([]string{"--cell", c.Members[0].Socket}, flags...)...)
}

// startHTTP serves a socket, unless the flags say otherwise.
func startHTTP(t *testing.T, tool *cell.Tool, flags ...string) *gateway {
	if !slices.Contains(flags, "--listen") {
		flags = append(flags, "--listen", "unix:"+filepath.Join(tool.TempDir(), "http"))
	}
	return adopt(t, tool.Spawn(append([]string{"http", "--json", "--timeout", cell.Patience.String()}, flags...)...))
}

// addressOf waits until a gateway has printed its address.
func addressOf(t testing.TB, p *cell.Process) string {
	t.Helper()
	cell.Eventually(t, "the gateway to listen", func() bool { return strings.HasSuffix(p.Stdout(), "\n") || !p.Running() })
	var printed struct{ Address string }
	cell.OK(t, json.Unmarshal([]byte(p.Stdout()), &printed))
	return printed.Address
}

func adopt(t *testing.T, p *cell.Process) *gateway {
	t.Helper()
	transport := &http.Transport{ExpectContinueTimeout: cell.Patience}
	t.Cleanup(transport.CloseIdleConnections)
	g := &gateway{Process: p, t: t, address: addressOf(t, p), client: &http.Client{Transport: transport}}
	if g.base, g.token, _ = strings.Cut(g.address, "/#key="); local.IsAddress(g.address) {
		g.base = "http://localhost"
		transport.DialContext = func(ctx context.Context, _, _ string) (net.Conn, error) { return local.Dial(ctx, g.address) }
	}
	return g
}

// request takes headers as names and values in turn.
func (g *gateway) request(ctx context.Context, method, target, body string, headers ...string) (*http.Response, error) {
	r, err := http.NewRequestWithContext(ctx, method, g.base+target, strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	if g.token != "" {
		r.Header.Set("Authorization", "Bearer "+g.token)
	}
	for i := 0; i < len(headers); i += 2 {
		if r.Header.Set(headers[i], headers[i+1]); headers[i] == "Host" {
			r.Host = headers[i+1]
		}
	}
	return g.client.Do(r)
}

type answer struct {
	*http.Response
	t    *testing.T
	body string
}

// do makes a request, and holds its answer against the OpenAPI file.
func (g *gateway) do(method, target, body string, headers ...string) answer {
	g.t.Helper()
	response, err := g.request(cell.Context(g.t), method, target, body, headers...)
	cell.OK(g.t, err)
	defer response.Body.Close()
	a := answer{response, g.t, string(got(io.ReadAll(response.Body))(g.t))}
	cell.OK(g.t, checkAnswer(response, a.body))
	return a
}

func (g *gateway) get(target string, headers ...string) answer {
	g.t.Helper()
	return g.do("GET", target, "", headers...)
}

// is requires a status, and some texts in the body.
func (a answer) is(status int, texts ...string) answer {
	a.t.Helper()
	for _, text := range append(texts, "") {
		cell.Expect(a.t, a.StatusCode == status && strings.Contains(a.body, text),
			"%s %.100s gave %d %.400s; want %d with %q", a.Request.Method, a.Request.URL, a.StatusCode, a.body, status, text)
	}
	return a
}

func decode[T any](a answer) (value T) {
	a.t.Helper()
	cell.OK(a.t, json.Unmarshal([]byte(a.is(200).body), &value))
	return value
}

// got fails the test unless a call has succeeded: got(os.Open(...))(t).
func got[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		cell.OK(t, err)
		return value
	}
}

func escaped(path string) string { return (&url.URL{Path: path}).EscapedPath() }

func tempFile(t *testing.T, text string) string {
	path := filepath.Join(t.TempDir(), "file")
	cell.OK(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

// stream is a request whose answer is server-sent events.
type stream struct {
	t        *testing.T
	hangUp   context.CancelFunc
	response func() (*http.Response, error)
	lines    *bufio.Reader
}

// event has the fields of every kind of event.
type event struct {
	Name                                     string
	ID, Sequencer, Path, Code, Message, Text string
	Token                                    uint64
	Stat                                     *struct{ Generation uint64 }
}

// open does not wait for the answer.
func (g *gateway) open(method, target, body string) *stream {
	ctx, cancel := context.WithCancel(cell.Context(g.t))
	return &stream{t: g.t, hangUp: cancel, response: cell.Background(func() (*http.Response, error) { return g.request(ctx, method, target, body) })}
}

func (s *stream) next() (e event) {
	s.t.Helper()
	response := got(s.response())(s.t)
	cell.Expect(s.t, response.StatusCode == 200, "a stream has the status %d", response.StatusCode)
	if s.lines == nil {
		s.lines = bufio.NewReader(response.Body)
	}
	for {
		field, value, _ := strings.Cut(strings.TrimSuffix(got(s.lines.ReadString('\n'))(s.t), "\n"), ": ")
		switch field {
		case "event":
			e.Name = value
		case "data":
			cell.OK(s.t, checkEvent(response, e.Name, value))
			cell.OK(s.t, json.Unmarshal([]byte(value), &e))
			return e
		}
	}
}

func (s *stream) expect(name string) event {
	s.t.Helper()
	e := s.next()
	cell.Expect(s.t, e.Name == name, "got the event %+v, want %s", e, name)
	return e
}

// await skips other events.
func (s *stream) await(name string) event {
	s.t.Helper()
	for {
		if e := s.next(); e.Name == name {
			return e
		}
	}
}

// ends requires the last event, and then the end of the answer.
func (s *stream) ends(code string) {
	s.t.Helper()
	e := s.expect("end")
	rest := got(io.ReadAll(s.lines))(s.t)
	cell.Expect(s.t, e.Code == code && string(rest) == "\n", "the stream ended with %+v and %q, want %s", e, rest, code)
}

func awaitWaiters(t *testing.T, s *client.Session, path string, count int) {
	t.Helper()
	cell.Eventually(t, "the queue to have its length", func() bool { return len(got(s.Waiters(cell.Context(t), path))(t)) == count })
}

// expireOthers expires every session but s.
func expireOthers(t *testing.T, s *client.Session) {
	for _, other := range got(s.Sessions(cell.Context(t)))(t) {
		if other.ID != s.ID() {
			_ = s.ExpireSession(cell.Context(t), other.ID) // it may just have closed
		}
	}
}
