//go:build cookbook

package cookbook

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"chubby/tests/cell"
)

// installNginx gives the host an `nginx` that keeps all its files in the host's folder, as a package's has /etc and /var.
func (h *host) installNginx(config string) {
	for _, dir := range []string{"log", "run", "tmp"} {
		h.write("var/"+dir+"/nginx/.keep", "")
	}
	h.write("bin/nginx", fmt.Sprintf("#!/bin/sh\nexec '%s/sbin/nginx' -p '%s' -c '%s' \"$@\"\n", *programs, h.dir, h.path(config)))
}

const (
	runNginx      = "exec nginx -g 'daemon off;'"
	nginxPreamble = "user nobody nogroup; events {} " // nginx's default group is not one that Debian has
)

func TestNginxFollowsItsServers(t *testing.T) {
	k := newKitchen(t, "nginx follows its servers")
	front := k.host("front")
	front.installNginx("nginx.conf")
	front.write("nginx.conf", nginxPreamble+"http { include web.conf; }")
	front.start(runNginx)
	follow := front.start(". ./follow.sh")
	hosts, servers := map[string]*host{}, map[string]*cell.Process{}
	start := func(name string) { servers[name] = hosts[name].start(". ./server.sh 2> log") }
	for _, name := range []string{"a", "b", "c"} {
		hosts[name] = k.host(name)
		hosts[name].write("index.html", name)
		start(name)
	}
	served := func(names ...string) {
		t.Helper()
		cell.Eventually(t, fmt.Sprint("nginx to use ", names), func() bool {
			var bodies []string
			for range 2 * len(names) {
				body, _ := front.request(http.MethodGet)
				bodies = append(bodies, body)
			}
			slices.Sort(bodies)
			return slices.Equal(slices.Compact(bodies), names) && strings.Count(front.read("servers.conf"), "server") == len(names)
		})
	}
	served("a", "b", "c")
	var inFlight sync.Mutex
	stop := repeat(t, func() error {
		inFlight.Lock()
		defer inFlight.Unlock()
		_, err := front.request(http.MethodGet)
		return err
	})
	defer stop()

	servers["a"].Signal(syscall.SIGTERM)
	served("b", "c")
	servers["a"].Wait()
	start("a")
	served("a", "b", "c")

	inFlight.Lock() // nothing can save a request whose server dies in the middle of the answer
	cell.OK(t, syscall.Kill(-servers["b"].PID(), syscall.SIGKILL))
	servers["b"].Wait()
	inFlight.Unlock()
	served("a", "c")

	follow.Kill()
	start("b")
	front.start(". ./follow.sh")
	served("a", "b", "c")

	k.expireAll()
	served("a", "b", "c")
	k.outage(func() { served("a", "b", "c") })
	servers["c"].Signal(syscall.SIGTERM)
	served("a", "b")
}

func TestNginxGetsOnlyAListThatWorks(t *testing.T) {
	k := newKitchen(t, "nginx follows its servers")
	front, server := k.host("front"), k.host("server")
	front.installNginx("nginx.conf")
	front.write("nginx.conf", nginxPreamble+"http { include web.conf; }")
	front.start(runNginx)
	server.write("index.html", "served")
	server.start(`exec python3 -m http.server --bind "$HOST" "$PORT"`)
	server.awaitBody("served")
	bad := []string{"localhost:80", "127.0.0.1:99999", "127.0.0.1:0", "127.0.0.256:80", "127.1:80", "[::1]:80", "127.0.0.1:80; down"}
	for i, value := range bad {
		front.run(fmt.Sprintf("chubby put /services/web/bad%d '%s'", i, value))
	}
	server.run(`printf '%s\r\n' "$HOST:$PORT" | chubby put /services/web/good`)
	follow := front.start(". ./follow.sh")
	front.awaitBody("served")

	front.run("chubby rm /services/web/good")
	cell.Eventually(t, "the check to fail", func() bool { return strings.Contains(follow.Stderr(), "--check failed") })
	list := front.read("servers.conf")
	cell.Expect(t, list == "server "+server.address+";\n", "the list is %q", list)
	for _, value := range bad {
		cell.Expect(t, strings.Contains(follow.Stderr(), value), "nothing was said of %q", value)
	}
}

func TestGitReachesAProgramThatReloads(t *testing.T) {
	k := newKitchen(t, "From git to a program that reloads")
	laptop, server := k.host("laptop"), k.host("server")
	commit := func(site string) {
		laptop.write("origin/sites/main.conf", site)
		laptop.run("cd origin && git add . && git -c user.name=test -c user.email=test@example.com commit -qm change")
	}
	deploy := func(answer string) {
		commit(fmt.Sprintf("server { listen %s; return 200 %s; }", server.address, answer))
		laptop.run(". ./deploy.sh")
	}
	laptop.write("origin/nginx.conf", nginxPreamble+"http { include sites/*.conf; }")
	laptop.run("git init -q origin")
	commit("")
	laptop.run("git clone -q origin config")
	deploy("first")
	names, err := k.session.List(cell.Context(t), "/config/nginx")
	cell.Expect(t, slices.Equal(names, []string{"nginx.conf", "sites"}), "the cell has %q: %v", names, err)

	server.installNginx("live/nginx.conf")
	reload := server.start(". ./reload.sh")
	cell.Eventually(t, "the folder", func() bool { return server.read("live/nginx.conf") != "" })
	server.start(runNginx)
	server.awaitBody("first")
	stop := repeat(t, func() error {
		_, err := server.request(http.MethodGet)
		return err
	})
	defer stop()

	commit("not a directive")
	laptop.run(". ./deploy.sh")
	cell.Eventually(t, "the check to fail", func() bool { return strings.Contains(reload.Stderr(), "--check failed") })
	cell.Expect(t, strings.Contains(server.read("live/sites/main.conf"), "first"), "a bad commit went live")
	deploy("second")
	server.awaitBody("second")

	reload.Kill()
	deploy("third")
	server.start(". ./reload.sh")
	server.awaitBody("third")

	k.expireAll()
	deploy("fourth")
	server.awaitBody("fourth")

	k.outage(func() { server.awaitBody("fourth") })
	deploy("fifth")
	server.awaitBody("fifth")
}
