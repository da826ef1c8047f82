//go:build cookbook

package cookbook

import (
	"bufio"
	"fmt"
	"net"
	"slices"
	"strings"
	"testing"
	"time"

	"chubby/tests/cell"
)

// redisConn speaks enough of Redis's protocol for commands whose reply has one line.
type redisConn struct {
	address string
	conn    net.Conn
}

// ask returns the reply, or nothing if Redis is not running.
func (r *redisConn) ask(command string) string {
	if r.conn == nil {
		conn, err := net.Dial("tcp", r.address)
		if err != nil {
			return ""
		}
		r.conn = conn
	}
	_ = r.conn.SetDeadline(time.Now().Add(cell.Patience))
	fmt.Fprintf(r.conn, "%s\r\n", command)
	reply, err := bufio.NewReader(r.conn).ReadString('\n')
	if err != nil {
		r.conn.Close()
		r.conn = nil
	}
	return strings.TrimSpace(reply)
}

func (r *redisConn) writable() bool { return r.ask("SET probe 1") == "+OK" }

type redisHost struct {
	*host
	conn         *redisConn
	redis, elect *cell.Process
}

// neverTwoPrimaries fails if one Redis takes a write between two that another takes straight after one another.
func neverTwoPrimaries(hosts []*redisHost) func() error {
	var conns []*redisConn
	for _, h := range hosts {
		conns = append(conns, &redisConn{address: h.address})
	}
	return func() error {
		for _, a := range conns {
			for _, b := range conns {
				if a != b && a.writable() && b.writable() && a.writable() {
					return fmt.Errorf("both %s and %s take writes", a.address, b.address)
				}
			}
		}
		return nil
	}
}

func TestRedisFailsOver(t *testing.T) {
	k := newKitchen(t, "Redis fails over")
	var hosts []*redisHost
	for _, name := range []string{"a", "b", "c"} {
		h := &redisHost{host: k.host(name)}
		h.write("redis.conf", h.read("redis.conf")+"repl-diskless-sync-delay 0\n") // or each full copy would wait 5 s
		h.conn, h.redis, h.elect = &redisConn{address: h.address}, h.start(". ./redis.sh"), h.start(". ./elect.sh")
		hosts = append(hosts, h)
	}
	stop := repeat(t, neverTwoPrimaries(hosts))
	defer stop()

	var primary *redisHost
	var token uint64
	var keys []string
	awaitNewPrimary := func() {
		t.Helper()
		cell.Eventually(t, "a new primary", func() bool {
			holders, err := k.session.Holders(cell.Context(t), "/redis/primary")
			i := slices.IndexFunc(hosts, func(h *redisHost) bool {
				return err == nil && len(holders) == 1 && holders[0].Token > token && string(holders[0].Note) == h.address
			})
			if i >= 0 {
				primary, token = hosts[i], holders[0].Token
			}
			return i >= 0
		})
	}
	// replicates shows that the primary has all earlier data and takes writes, and that the others follow it.
	replicates := func() {
		t.Helper()
		keys = append(keys, fmt.Sprint("term-", token))
		cell.Expect(t, primary.conn.ask("SET "+keys[len(keys)-1]+" 1") == "+OK", "the primary takes no write")
		for _, h := range hosts {
			cell.Eventually(t, h.name+" to have every key", func() bool {
				return h.conn.ask("EXISTS "+strings.Join(keys, " ")) == fmt.Sprint(":", len(keys))
			})
		}
	}
	awaitNewPrimary()
	replicates()

	old := primary
	old.redis.Kill()
	awaitNewPrimary()
	old.redis = old.start(". ./redis.sh")
	replicates()

	old = primary
	killNine(old.elect)
	awaitNewPrimary()
	cell.Expect(t, !old.conn.writable(), "the primary outlived its elect")
	old.elect = old.start(". ./elect.sh")
	replicates()

	holders, err := k.session.Holders(cell.Context(t), "/redis/primary")
	cell.OK(t, err)
	cell.OK(t, k.session.ExpireSession(cell.Context(t), holders[0].Session))
	awaitNewPrimary()
	replicates()

	k.outage(func() { cell.Expect(t, !primary.conn.writable(), "the primary outlived its lease") })
	awaitNewPrimary()
	replicates()

	k.expireAll()
	awaitNewPrimary()
	replicates()
}
