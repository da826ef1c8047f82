//go:build cookbook

package cookbook

import (
	"flag"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"chubby/client"
	"chubby/tests/cell"
	"chubby/tests/conformance/checkout"
)

var programs = flag.String("programs", "", "the `folder` that make cookbook-programs has filled")

func TestMain(m *testing.M) { cell.Main(m) }

// kitchen is one recipe, with a cell of its own.
type kitchen struct {
	t       *testing.T
	member  *cell.Member
	session *client.Session
	files   map[string]string
}

func newKitchen(t *testing.T, heading string) *kitchen {
	t.Parallel()
	c := cell.Start(t, cell.Options{Replicas: 1})
	k := &kitchen{t: t, member: c.Members[0], session: c.Connect(client.Options{Lease: time.Minute, NoCache: true}), files: recipes(t)[heading]}
	cell.Expect(t, len(k.files) > 0, "the page has no recipe under %q", heading)
	return k
}

// expireAll ends every session but the test's own, and waits until they are gone.
func (k *kitchen) expireAll() {
	k.t.Helper()
	list := func() map[uint64]bool {
		sessions, err := k.session.Sessions(cell.Context(k.t))
		cell.OK(k.t, err)
		ids := map[uint64]bool{}
		for _, s := range sessions {
			ids[s.ID] = s.ID != k.session.ID()
		}
		return ids
	}
	expired := list()
	cell.Expect(k.t, len(expired) > 1, "there is no session to expire")
	for id, other := range expired {
		if other {
			cell.OK(k.t, k.session.ExpireSession(cell.Context(k.t), id))
		}
	}
	cell.Eventually(k.t, "the sessions to end", func() bool {
		for id := range list() {
			if expired[id] {
				return false
			}
		}
		return true
	})
}

// outage kills the cell for 20 s, and calls atEnd just before it comes back.
func (k *kitchen) outage(atEnd func()) {
	k.t.Helper()
	k.member.Kill()
	time.Sleep(20 * time.Second)
	atEnd()
	k.member.Start()
}

// host is a folder with the recipe's files, and the variables of one instance.
type host struct {
	*kitchen
	name, address, dir string
	env                []string
}

func (k *kitchen) host(name string, env ...string) *host {
	h := &host{kitchen: k, name: name, address: cell.FreeAddress(), dir: k.member.TempDir()}
	ip, port, _ := net.SplitHostPort(h.address)
	path := strings.Join([]string{h.path("bin"), checkout.Path(k.t, "build/bin"), filepath.Join(*programs, "bin"), os.Getenv("PATH")}, ":")
	h.env = append(env, "NAME="+name, "HOST="+ip, "PORT="+port, "PATH="+path, "HOME="+h.dir, "no_proxy=*", "GIT_CONFIG_NOSYSTEM=1",
		"PYTHONPATH="+checkout.Path(k.t, "bindings/python/src"), "PYTHONDONTWRITEBYTECODE=1", "PYTHONUNBUFFERED=1")
	for name, text := range k.files {
		h.write(name, strings.ReplaceAll(text, "127.0.0.1:8080", h.address)) // the only change to the page's text
	}
	return h
}

func (h *host) path(name string) string { return filepath.Join(h.dir, name) }

func (h *host) write(name, text string) {
	cell.OK(h.t, os.MkdirAll(filepath.Dir(h.path(name)), 0o755))
	cell.OK(h.t, os.WriteFile(h.path(name), []byte(text), 0o755))
}

func (h *host) read(name string) string {
	text, _ := os.ReadFile(h.path(name))
	return string(text)
}

// start runs a line of the shell, in a process group that ends with the test.
func (h *host) start(line string) *cell.Process {
	cmd := exec.Command("sh", "-c", line)
	cmd.Dir, cmd.Env, cmd.SysProcAttr = h.dir, h.member.With(h.env...).Command().Env, &syscall.SysProcAttr{Setpgid: true}
	p := cell.Launch(h.t, cmd)
	h.t.Cleanup(func() {
		if p.Running() {
			_ = syscall.Kill(-p.PID(), syscall.SIGKILL)
		}
	})
	return p
}

func (h *host) run(line string) {
	h.t.Helper()
	result := h.start(line).Wait()
	cell.Expect(h.t, result.Code == 0, "%s: %+v", line, result)
}

// killNine does not wait for the process's outputs to close, since its children may keep them open.
func killNine(p *cell.Process) { p.Signal(syscall.SIGKILL) }

// request returns the body of a 200.
func (h *host) request(method string) (string, error) {
	request, err := http.NewRequest(method, "http://"+h.address+"/", nil)
	if err != nil {
		return "", err
	}
	response, err := (&http.Client{Timeout: cell.Patience, Transport: &http.Transport{DisableKeepAlives: true}}).Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if response.StatusCode != http.StatusOK {
		return "", fmt.Errorf("%s: %s", response.Status, body)
	}
	return string(body), err
}

// awaitBody waits until enough answers in a row have the text that every worker is likely to have it.
func (h *host) awaitBody(want string) {
	h.t.Helper()
	inARow := 0
	cell.Eventually(h.t, "the answer "+want, func() bool {
		if body, _ := h.request(http.MethodGet); body != want {
			inARow = -1
		}
		inARow++
		return inARow == 10
	})
}

// repeat calls f in the background, with a short pause between calls, until it fails or the result is called.
func repeat(t *testing.T, f func() error) (stop func()) {
	stopping := make(chan struct{})
	var running sync.WaitGroup
	running.Go(func() {
		for {
			if err := f(); err != nil {
				t.Error(err)
				return
			}
			select {
			case <-stopping:
				return
			case <-time.After(20 * time.Millisecond):
			}
		}
	})
	stop = sync.OnceFunc(func() {
		close(stopping)
		running.Wait()
	})
	t.Cleanup(stop)
	return stop
}
