package consensus

import (
	"net"
	"strings"
	"time"

	"chubby/internal/testkit/memnet"
)

// hop is the one-way delay of the network in memory.
const hop = 100 * time.Microsecond

// network has a host for each member, of the same name. One that runs a copy of a member has the name in capitals.
type network struct {
	*memnet.Network
	moved map[string]string // where a member is dialled, if not at its own host
}

func newNetwork() network {
	return network{memnet.New(memnet.Options{Latency: hop, WindowBytes: 128 << 10}), map[string]string{}}
}

// hold makes traffic wait, as it does for a frozen process.
func (n network) hold(from, to string)        { n.Block(memnet.Route{From: from, To: to}) }
func (n network) release(from, to string)     { n.Heal(memnet.Route{From: from, To: to}) }
func (n network) carried(from, to string) int { return n.Carried(memnet.Route{From: from, To: to}) }

func (n network) reject(a, b string) {
	n.Impose(memnet.Fault{Rejected: true}, memnet.Route{From: a, To: b}, memnet.Route{From: b, To: a})
}

// advertise makes a host the address of its member.
func (n network) advertise(host string) {
	n.moved[strings.ToLower(host)] = host
	n.Impose(memnet.Fault{DivertedTo: host}, memnet.Route{From: memnet.Any, To: strings.ToLower(host)})
}

// heal ends the faults. Addresses stay as they were advertised.
func (n network) heal() {
	n.Heal()
	for _, host := range n.moved {
		n.advertise(host)
	}
}

type port struct{ *memnet.Port }

func (n network) listen(host string) Network { return port{n.Listen(host, "raft")} }

func (p port) Accept() (net.Conn, string, error) {
	conn, host, err := p.Port.Accept()
	return conn, strings.ToLower(host), err
}
