//go:build linux

package main

import (
	"encoding/binary"
	"fmt"
	"log"
	"math"
	"net"
	"os"
	"os/exec"
	"syscall"
	"time"

	"github.com/miekg/dns"

	"chubby/client"
)

// dnsServers is how many servers a name has: as many as Consul puts into an answer over UDP.
const dnsServers = 3

// nameServer is a running server of DNS, and its name for the service web.
type nameServer struct {
	system, address, web string
}

func dnsSuite() {
	rates := []struct {
		*row
		qtype   uint16
		clients int
	}{
		{newRow("A queries, 32 clients", perSecond, lead(2)), dns.TypeA, 32},
		{newRow("SRV queries, 32 clients", perSecond, lead(2)), dns.TypeSRV, 32},
		{newRow("A queries, 1 client", perSecond, nil), dns.TypeA, 1},
	}
	c := startCluster("chubby", setup{})
	defer c.stop()
	writer := dialChubby(c.follower().local, false)
	defer writer.close()
	writer.listServers("web", dnsServers)
	ours := c.startGateway()

	servers := []nameServer{ours}
	if version, err := firstLine(*consulBinary, "version"); err != nil {
		log.Printf("leaving out consul (%v); `make bench-consul` gets it", err)
	} else if *systemsFlag != "chubby" {
		results.setVersion("consul", version)
		servers = append(servers, c.startConsul())
	}
	for _, r := range rates {
		for round := 0; round < *rounds && wanted(r.row); round++ {
			for i := range servers {
				s := servers[(round+i)%len(servers)]
				r.add(s.system, s.queryRate(r.qtype, r.clients))
			}
		}
	}

	for _, servers := range []int{10, 10_000} {
		if r := newRow(fmt.Sprintf("Server killed among %s, until gone from DNS", whole(servers)), milliseconds, atMost(20)); wanted(r) {
			service := fmt.Sprint("among", servers)
			writer.listServers(service, servers)
			for range *rounds {
				r.add(c.name, ours.serverKilled(c, service))
			}
		}
	}
	if r := newRow("Holder killed, until DNS names the next", milliseconds, atMost(20)); wanted(r) {
		for range *rounds {
			r.add(c.name, ours.holderKilled(c, writer))
		}
	}
}

func serverIP(i int) string { return fmt.Sprintf("10.0.%d.%d", i/256, i%256) }

func (c chubbyConn) listServers(service string, servers int) {
	spread(servers, 64, func(_, i int) { must(c.write(child("/services/"+service, i), []byte(serverIP(i)+":80"))) })
}

// startNameServer returns once the server answers for web. It ends with the cluster.
func (c *cluster) startNameServer(s nameServer, args ...string) nameServer {
	program := c.newServer(s.system + "-dns")
	program.args = args
	c.launch(program)
	c.cleanups = append(c.cleanups, program.kill)
	eventually("the DNS of "+s.system, func() bool {
		reply, err := dns.Exchange(new(dns.Msg).SetQuestion(s.web, dns.TypeA), s.address)
		return err == nil && len(reply.Answer) == dnsServers
	})
	return s
}

func (c *cluster) startGateway() nameServer {
	s := nameServer{"chubby", freeAddress(), "web.chubby."}
	return c.startNameServer(s, *chubbyBinary, "--cell", c.follower().local, "dns", "--listen", s.address)
}

// startConsul runs one agent that is its own server, with its state in memory, so that no query crosses a network. It
// stays on loopback, and has no update check or other resolver to ask.
func (c *cluster) startConsul() nameServer {
	port := func(address string) string {
		_, number, _ := net.SplitHostPort(address)
		return number
	}
	s := nameServer{"consul", freeAddress(), "web.service.consul."}
	config := fmt.Sprintf(`
		node_name = "bench"
		bind_addr = "127.0.0.1"
		client_addr = "127.0.0.1"
		disable_update_check = true
		log_level = "err"
		connect { enabled = false }
		dns_config { use_cache = true, enable_additional_node_meta_txt = false }
		ports { dns = %s, server = %s, serf_lan = %s, serf_wan = -1, http = -1, grpc = -1 }
	`, port(s.address), port(freeAddress()), port(freeAddress()))
	for i := range dnsServers {
		config += fmt.Sprintf("services { id = \"web%d\", name = \"web\", address = %q, port = 80 }\n", i, serverIP(i))
	}
	must(os.Setenv("CHECKPOINT_DISABLE", "1"))
	return c.startNameServer(s, *consulBinary, "agent", "-dev", "-hcl", config)
}

// queryRate gives each client a UDP socket and one query at a time. The clients share the cores with the server, so they
// take apart only their first answer, and check the header of the others.
func (s nameServer) queryRate(qtype uint16, clients int) sample {
	const idAt, codeAt, answersAt = 0, 3, 6
	type asker struct {
		net.Conn
		query, reply []byte
	}
	askers := make([]asker, clients)
	for i := range askers {
		askers[i] = asker{get(net.Dial("udp", s.address)), get(new(dns.Msg).SetQuestion(s.web, qtype).Pack()), make([]byte, dns.MinMsgSize)}
		defer askers[i].Close()
	}
	return drive(clients, math.MaxInt, duration(*seconds), func(client, i int) {
		a := askers[client]
		binary.BigEndian.PutUint16(a.query[idAt:], uint16(i))
		get(a.Write(a.query))
		reply := a.reply[:get(a.Read(a.reply))]
		if i == 0 {
			must(new(dns.Msg).Unpack(reply))
		}
		if [2]byte(reply[idAt:]) != [2]byte(a.query[idAt:]) || reply[codeAt]&0xf != dns.RcodeSuccess || binary.BigEndian.Uint16(reply[answersAt:]) != dnsServers {
			fail("%s answered %x", s.system, reply)
		}
	})
}

// await asks until a name has one address, or for "" until it does not exist.
func (s nameServer) await(name, ip string) {
	defer watchdog(fmt.Sprintf("%s to give %q", name, ip)).Stop()
	for ; ; time.Sleep(100 * time.Microsecond) {
		reply := get(dns.Exchange(new(dns.Msg).SetQuestion(name, dns.TypeA), s.address))
		if ip == "" && reply.Rcode == dns.RcodeNameError || len(reply.Answer) == 1 && reply.Answer[0].(*dns.A).A.String() == ip {
			return
		}
	}
}

const killsPerRound = 20

// serverKilled kills a `chubby register` on a member's host. A name leaves its directory's answers in the same step.
func (s nameServer) serverKilled(c *cluster, service string) sample {
	const ip = "10.1.0.1"
	var took []time.Duration
	for range killsPerRound {
		name := "victim." + service + ".chubby."
		victim := start(exec.Command(*chubbyBinary, "--cell", c.follower().local, "register", "/services/"+service+"/victim", ip+":80"))
		s.await(name, ip)
		took = append(took, timed(func() {
			victim.signal(syscall.SIGKILL)
			s.await(name, "")
		}))
		victim.wait()
	}
	return milliseconds.of(took...)
}

func (s nameServer) holderKilled(c *cluster, waiter chubbyConn) sample {
	const path, name, first, second = "/services/db/primary", "primary.db.chubby.", "10.1.0.1", "10.1.0.2"
	var took []time.Duration
	for range killsPerRound {
		victim := startChild("lead", c.follower().local, path, first)
		s.await(name, first)
		request := get(waiter.RequestLock(ctx, path, client.LockOptions{Note: []byte(second)}))
		eventually("the waiter", func() bool { return len(get(waiter.Waiters(ctx, path))) == 1 })
		took = append(took, timed(func() {
			victim.signal(syscall.SIGKILL)
			s.await(name, second)
		}))
		must(get(request.Wait(ctx)).Release(ctx))
		victim.wait()
	}
	return milliseconds.of(took...)
}
