//go:build netns

package operations

import (
	"encoding/json"
	"fmt"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"

	"golang.org/x/net/dns/dnsmessage"
	"golang.org/x/sys/unix"

	"chubby/tests/cell"
)

const clusterDNS, clusterDomain = "192.0.2.53", "default.svc.cluster.test"

// cluster stands in for Kubernetes. It runs the command line of the StatefulSet, as the Dockerfile's user and with
// its variables, among the image's files. Each pod has a network namespace and a host name of its own.
type cluster struct {
	t         *testing.T
	pods      []*pod
	command   []string
	env       []string
	user      string
	addresses sync.Map // what DNS says, by name
}

type pod struct {
	*host
	root string
}

func find(t *testing.T, file, pattern string) (found []string) {
	text, err := os.ReadFile(filepath.Join("../../packaging", file))
	cell.OK(t, err)
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(string(text), -1) {
		found = append(found, match[1])
	}
	cell.Expect(t, len(found) > 0, "%s has nothing like %s", file, pattern)
	return found
}

func newCluster(t *testing.T) *cluster {
	c := &cluster{t: t, env: find(t, "Dockerfile", `(?m)^ENV (.*)`), user: find(t, "Dockerfile", `(?m)^USER (.*)`)[0]}
	var args []string
	cell.OK(t, json.Unmarshal([]byte(find(t, "Dockerfile", `(?m)^ENTRYPOINT (.*)`)[0]), &c.command))
	cell.OK(t, json.Unmarshal([]byte(find(t, "kubernetes.yaml", `args: (\[[^]]*\])`)[0]), &args))
	c.command = append(c.command, args...)

	hosts := newHosts(t, 4)
	c.serveDNS(hosts[3])
	tool := hosts[0].tool
	secret := tool.MustRun("secret")
	for i, h := range hosts[:3] {
		p := &pod{h, filepath.Join(tool.TempDir(), "root")}
		p.name = fmt.Sprint("chubby-", i)
		output, err := exec.Command("../../packaging/image.sh", filepath.Dir(filepath.Dir(tool.Binary)), p.root).CombinedOutput()
		cell.Expect(t, err == nil, "image.sh: %v: %s", err, output)
		cell.OK(t, os.Mkdir(p.root+"/proc", 0o755))
		cell.OK(t, os.Mkdir(p.root+"/etc/chubby", 0o755))
		cell.OK(t, os.WriteFile(p.root+"/etc/chubby/secret", []byte(secret), 0o444))
		cell.OK(t, os.WriteFile(p.root+"/etc/resolv.conf", []byte("search "+clusterDomain+"\nnameserver "+clusterDNS+"\noptions ndots:5\n"), 0o444))
		c.pods = append(c.pods, p)
	}
	return c
}

func (c *cluster) serveDNS(h *host) {
	ip(c.t, "-n %s address add %s/24 dev eth0", h.namespace, clusterDNS)
	conn, err := cell.Background(func() (net.PacketConn, error) {
		runtime.LockOSThread() // for good, so that the thread ends with this goroutine
		namespace, err := os.Open("/run/netns/" + h.namespace)
		if err != nil {
			return nil, err
		}
		defer namespace.Close()
		if err := unix.Setns(int(namespace.Fd()), unix.CLONE_NEWNET); err != nil {
			return nil, err
		}
		return net.ListenPacket("udp4", clusterDNS+":53")
	})()
	cell.OK(c.t, err)
	c.t.Cleanup(func() { conn.Close() })
	go serveNames(conn, func(m *dnsmessage.Message) bool {
		if address, known := c.addresses.Load(m.Questions[0].Name.String()); known {
			answerWith(m, netip.MustParseAddr(address.(string)))
		} else {
			m.Response, m.RecursionAvailable, m.RCode = true, true, dnsmessage.RCodeNameError
		}
		return true
	})
}

func (c *cluster) publish(pods ...*pod) {
	for _, p := range pods {
		c.addresses.Store(p.name+".chubby."+clusterDomain+".", p.address)
	}
}

// schedule starts a pod at an address, which DNS does not know yet.
func (c *cluster) schedule(p *pod, lastByte int) {
	p.address = fmt.Sprint("192.0.2.", lastByte)
	ip(c.t, "-n %s address flush dev eth0", p.namespace)
	ip(c.t, "-n %s address add %s/24 dev eth0", p.namespace, p.address)
	const enter = `hostname "$0" && mount -t proc proc "$1/proc" && root=$1 user=$2 && shift 2 && exec chroot --userspec="$user" "$root" "$@"`
	p.daemon = c.launch(slices.Concat([]string{"ip", "netns", "exec", p.namespace, "unshare", "--uts", "--mount", "sh", "-c", enter, p.name, p.root, c.user}, c.command))
}

func (c *cluster) launch(args []string) *cell.Process {
	cmd := exec.Command(args[0], args[1:]...)
	cmd.Env = append(slices.Clone(c.env), "PATH="+os.Getenv("PATH")) // for the programs that lead into the pod
	return cell.Launch(c.t, cmd)
}

// exec is `kubectl exec`.
func (c *cluster) exec(p *pod, args ...string) cell.Result {
	uid, gid, _ := strings.Cut(c.user, ":")
	enter := []string{"nsenter", "--target", fmt.Sprint(p.daemon.PID()), "--mount", "--uts", "--net", "--root", "--wd", "--setuid", uid, "--setgid", gid}
	return c.launch(slices.Concat(enter, c.command[:1], args)).Wait()
}

func (c *cluster) awaitLog(p *pod, text string) {
	c.t.Helper()
	cell.Eventually(c.t, p.name+" to log "+text, func() bool { return strings.Contains(p.daemon.Stderr(), text) })
}

// awaitHealth waits for three voters at the pods' present addresses, and returns the cell's ID.
func (c *cluster) awaitHealth() string {
	c.t.Helper()
	var status struct {
		Cell    string `json:"cell_id"`
		Spare   int    `json:"spare_failures"`
		Members []struct{ Name, Address string }
	}
	for _, p := range c.pods {
		c.awaitLog(p, "serving")
		cell.Eventually(c.t, "three voters, as seen from "+p.name, func() bool {
			err := json.Unmarshal([]byte(c.exec(p, "status", "--json").Stdout), &status)
			return err == nil && status.Spare == 1 && slices.EqualFunc(status.Members, c.pods, func(m struct{ Name, Address string }, p *pod) bool {
				return m.Name == p.name && m.Address == p.address+":7470"
			})
		})
	}
	return status.Cell
}

func TestStatefulSetOutlastsChangingAddressesAndLateDNS(t *testing.T) {
	c := newCluster(t)
	for i, p := range c.pods {
		c.schedule(p, 10+i)
	}
	c.publish(c.pods[:2]...)
	c.awaitLog(c.pods[0], `waiting_for="chubby-2.chubby:7470 (its name does not resolve)"`)
	c.publish(c.pods[2])
	founded := c.awaitHealth()
	for _, args := range [][]string{{"put", "/f", "kept"}, {"credentials", "issue", "app", "--address", "chubby", "-o", "-"}} {
		result := c.exec(c.pods[1], args...)
		cell.Expect(t, result.Code == 0, "chubby %q: %s", args, result.Stderr)
	}

	// All pods move at once, two of them to the address of another. One has also lost its volume.
	for _, p := range c.pods {
		p.daemon.Kill()
	}
	cell.OK(t, os.RemoveAll(c.pods[0].root+"/var/lib/chubby/data"))
	for i, lastByte := range []int{11, 20, 10} {
		c.schedule(c.pods[i], lastByte)
	}
	c.awaitLog(c.pods[0], "waiting_for")
	c.publish(c.pods...)
	cell.Expect(t, c.awaitHealth() == founded, "a second cell was founded")

	// An update takes one pod after another.
	for i, p := range c.pods {
		p.daemon.Signal(unix.SIGTERM)
		cell.Expect(t, p.daemon.Wait().Code == 0, "%s did not stop cleanly", p.name)
		c.schedule(p, 30+i)
		c.awaitLog(p, "serving")
		c.publish(p)
		c.awaitHealth()
	}
	cell.Expect(t, c.exec(c.pods[0], "cat", "/f").Stdout == "kept", "the file is lost")
}
