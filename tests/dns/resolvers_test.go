//go:build resolvers

package dns

import (
	"flag"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"chubby/tests/cell"
)

var (
	nginx   = flag.String("nginx", "", "the `binary` of nginx")
	haproxy = flag.String("haproxy", "", "the `binary` of HAProxy")
)

func (g *gateway) dig(arguments string) string {
	g.t.Helper()
	host, port, _ := net.SplitHostPort(g.address)
	// With -r, dig ignores the user's .digrc.
	command := exec.Command("dig", append([]string{"-r", "@" + host, "-p", port, "+timeout=60"}, strings.Fields(arguments)...)...)
	result := cell.Launch(g.t, command).Wait()
	cell.Expect(g.t, result.Code == 0, "dig %s: %+v", arguments, result)
	return strings.Join(strings.Fields(result.Stdout), " ")
}

func TestDig(t *testing.T) {
	c, s := start(t)
	cell.Write(t, s, "/services/web/a", "10.0.0.7:80\r\n")
	cell.Write(t, s, "/services/web/b", "[2001:db8::8]:81")
	for i := range 100 {
		cell.Write(t, s, fmt.Sprint("/services/eu/big/", i), fmt.Sprint("10.0.1.", i))
	}
	hold(t, s, primaryPath, "10.0.0.9:5432")
	g := startGateway(t, c.Tool)
	g.await(primaryName, "10.0.0.9")
	for arguments, wanted := range map[string][]string{
		"wEb.chubby":                    {"status: NOERROR", "flags: qr aa rd;", "udp: 1232", "wEb.chubby. 0 IN A 10.0.0.7"},
		"+tcp web.chubby AAAA":          {"web.chubby. 0 IN AAAA 2001:db8::8", "(TCP)"},
		"_web._tcp.chubby SRV":          {"SRV 1 1 80 a.web.chubby.", "a.web.chubby. 0 IN A 10.0.0.7", "b.web.chubby. 0 IN AAAA 2001:db8::8"},
		"primary.db.chubby":             {"primary.db.chubby. 0 IN A 10.0.0.9"},
		"eu.chubby":                     {"status: NOERROR", "ANSWER: 0", "chubby. 0 IN SOA ns.chubby."},
		"mail.chubby":                   {"status: NXDOMAIN", "chubby. 0 IN SOA ns.chubby."},
		"example.com":                   {"status: REFUSED", "recursion requested but not available"},
		"+noedns +ignore big.eu.chubby": {"flags: qr aa tc rd;"},
		"+noedns big.eu.chubby":         {"retrying in TCP mode", "ANSWER: 100"},
		"+bufsize=4096 big.eu.chubby":   {"ANSWER: 100", "(UDP)"},
		"+edns=1 web.chubby":            {"BADVERS, retrying with EDNS version 0", "A 10.0.0.7"},
	} {
		// On a machine that stalls, the holder may for a moment be unconfirmed.
		var output string
		cell.Eventually(t, "an answer to "+arguments, func() bool {
			output = g.dig(arguments)
			return !strings.Contains(output, "SERVFAIL")
		})
		for _, want := range wanted {
			cell.Expect(t, strings.Contains(output, want) && !strings.Contains(output, "malformed"), "dig %s lacks %q:\n%s", arguments, want, output)
		}
	}
}

// The gateway and dig are in a network of their own, where one interface has several addresses. An answer must come
// from the one that was asked, though the route back to dig prefers another.
func TestDigAsksEachAddressOfAWildcard(t *testing.T) {
	c, s := start(t)
	cell.Write(t, s, "/services/web/a", "10.0.0.7:80")
	const script = `ip link set lo up
		for address in 192.0.2.1 192.0.2.2 2001:db8::1 2001:db8::2 fe80::2/64; do ip address add $address dev lo; done
		"$0" dns --listen "$1" &
		trap "kill $!" EXIT
		ask() { dig -r +short +tries=1 +timeout=20 "$@"; }
		until [ "$(ask @127.0.0.1 web.chubby)" = 10.0.0.7 ]; do kill -0 $!; sleep 0.05; done
		for transport in +notcp +tcp; do
			ask $transport -b 127.0.0.1 @127.0.0.2 web.chubby
			ask $transport -b 192.0.2.1 @192.0.2.2 web.chubby
			ask $transport -b 2001:db8::1 @2001:db8::2 web.chubby
			ask $transport @fe80::2%lo web.chubby
		done
		ask @::1 ns.chubby A ns.chubby AAAA | sort`
	for _, listen := range []string{"0.0.0.0:53", "[::]:53"} {
		cmd := c.Members[0].Command()
		cmd.Path, cmd.Args = "/bin/sh", []string{"sh", "-ec", script, c.Binary, listen}
		cmd.SysProcAttr = &syscall.SysProcAttr{
			Cloneflags:  syscall.CLONE_NEWUSER | syscall.CLONE_NEWNET | syscall.CLONE_NEWPID,
			UidMappings: []syscall.SysProcIDMap{{HostID: os.Geteuid(), Size: 1}},
			GidMappings: []syscall.SysProcIDMap{{HostID: os.Getegid(), Size: 1}},
		}
		result := cell.Launch(t, cmd).Wait()
		want := strings.Repeat("10.0.0.7\n", 8) + "192.0.2.1\n192.0.2.2\n2001:db8::1\n2001:db8::2\n"
		cell.Expect(t, result.Code == 0 && result.Stdout == want, "on %s: %+v", listen, result)
	}
}

// fromManual returns the block of docs/dns.md that begins with a file's name.
func fromManual(t *testing.T, name string) string {
	page, err := os.ReadFile("../../docs/dns.md")
	cell.OK(t, err)
	block := regexp.MustCompile("(?s)```text\n# " + regexp.QuoteMeta(name) + "\n(.*?)```").FindSubmatch(page)
	cell.Expect(t, block != nil, "the manual has no %s", name)
	return string(block[1])
}

func TestNginxFindsItsServers(t *testing.T) {
	testBalancer(t, "nginx.conf", func(dir, config string) *exec.Cmd {
		for _, sub := range []string{"log", "run", "tmp"} {
			cell.OK(t, os.MkdirAll(filepath.Join(dir, "var", sub, "nginx"), 0o755))
		}
		// nginx's default group is not one that Debian has.
		return exec.Command(*nginx, "-p", dir, "-c", config, "-g", "daemon off; user nobody nogroup; error_log stderr;")
	})
}

func TestHAProxyFindsItsServers(t *testing.T) {
	testBalancer(t, "haproxy.cfg", func(_, config string) *exec.Cmd { return exec.Command(*haproxy, "-db", "-f", config) })
}

// testBalancer kills only a server's registration. The server goes on answering, so DNS alone can take it out of use.
func testBalancer(t *testing.T, configName string, command func(dir, config string) *exec.Cmd) {
	c, _ := start(t)
	member := c.Members[0]
	register := func(name string) *cell.Process {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, name) }))
		t.Cleanup(server.Close)
		return member.Spawn("register", "/services/web/"+name, server.Listener.Addr().String())
	}
	a := register("a")
	register("b")
	g := startGateway(t, member.Tool)
	g.await("web.chubby", "127.0.0.1")

	front, dir := cell.FreeAddress(), c.TempDir()
	config := strings.NewReplacer("127.0.0.1:8600", g.address, "127.0.0.1:8080", front).Replace(fromManual(t, configName))
	cell.OK(t, os.WriteFile(filepath.Join(dir, configName), []byte(config), 0o644))
	cmd := command(dir, filepath.Join(dir, configName))
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	balancer := cell.Launch(t, cmd)
	t.Cleanup(func() {
		if balancer.Running() {
			_ = syscall.Kill(-balancer.PID(), syscall.SIGKILL) // with its workers
		}
	})

	browser := &http.Client{Timeout: cell.Patience, Transport: &http.Transport{DisableKeepAlives: true}}
	uses := func(names ...string) {
		t.Helper()
		cell.Eventually(t, fmt.Sprint("the balancer to use ", names), func() bool {
			cell.Expect(t, balancer.Running(), "the balancer has ended: %s", balancer.Stderr())
			var bodies []string
			for range 10 {
				response, err := browser.Get("http://" + front)
				if err != nil {
					return false
				}
				body, _ := io.ReadAll(response.Body)
				response.Body.Close()
				bodies = append(bodies, string(body))
			}
			slices.Sort(bodies)
			return slices.Equal(slices.Compact(bodies), names)
		})
	}
	uses("a", "b")
	a.Kill()
	uses("b")
	register("c")
	uses("b", "c")
}
