// Package preflight refuses to make a second cell, or to run a second copy of a member.
//
// Two cells with the same files, or two members with the same folder, would each grant the same lock. So init,
// restore and serve first ask who is running at the addresses that they know. That finds only a process that
// answers. Package consensus has the checks that go on while a replica runs.
package preflight

import (
	"context"
	"crypto/tls"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"chubby/daemon/datadir"
	"chubby/internal/pki"
	"chubby/internal/wire"
	"chubby/membership"
)

const (
	foundingProbeTimeout = 3 * time.Second
	startProbeTimeout    = time.Second // a member that has really moved may wait this long for its old address
)

// neighbour is a member of some cell that has answered.
type neighbour struct {
	pki.Identity
	address string
}

// whoAnswers returns the members that are running at the addresses.
func whoAnswers(addresses []string, timeout time.Duration) (found []neighbour) {
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	addresses = slices.Compact(slices.Sorted(slices.Values(addresses)))
	found = make([]neighbour, len(addresses))
	var probes sync.WaitGroup
	for i, address := range addresses {
		probes.Go(func() {
			if conn, err := (&tls.Dialer{Config: pki.StrangerConfig()}).DialContext(ctx, "tcp", address); err == nil {
				found[i] = neighbour{pki.PeerOf(conn.(*tls.Conn).ConnectionState()), address}
				conn.Close()
			}
		})
	}
	probes.Wait()
	return slices.DeleteFunc(found, func(n neighbour) bool { return n.ID == "" })
}

func describe(neighbours []neighbour) string {
	var all []string
	for _, n := range neighbours {
		all = append(all, fmt.Sprintf("the %s %q of cell %q at %q", n.Role, n.Name, n.Cell, n.address))
	}
	return strings.Join(all, ", ")
}

// CheckSeedsAreSilent is for init. A host that has lost its folder may be set up again by the same script that
// once founded the cell. Its seeds are then members of that cell, and answer.
func CheckSeedsAreSilent(seeds []string) error {
	if found := whoAnswers(seeds, foundingProbeTimeout); len(found) > 0 {
		return wire.Errorf(wire.Code_CONFLICT, "a cell is running at the seeds: %s; a second one would grant the same locks, so join that one with `chubby invite replica` and `chubby join`", describe(found))
	}
	return nil
}

// CheckReplicasAreStopped is for a restore. It refuses for a replica of any cell, since another operator
// may have recovered the same cell on that host.
func CheckReplicasAreStopped(addresses []string) error {
	found := slices.DeleteFunc(whoAnswers(addresses, foundingProbeTimeout), func(n neighbour) bool { return n.Role != pki.RoleReplica })
	if len(found) > 0 {
		return wire.Errorf(wire.Code_CONFLICT, "the old cell's hosts still serve: %s; two cells would each grant the same lock, so stop them for good, or give --copy if no client of theirs will ever use this one", describe(found))
	}
	return nil
}

// CheckNotACopy asks who is at the address where the member in dir last ran. If that is this same
// member, the folder has been copied, as by cloning a virtual machine. The copy remembers that. Otherwise
// its service manager would start it again and again, until one day the original was out of its reach.
func CheckNotACopy(dir datadir.MemberDir) error {
	const advice = "if it is meant to be a new member, empty it and join with a new invitation; if the member is meant to move here, stop it there and copy its folder again"
	if original, isCopy := dir.CopyOf(); isCopy {
		return wire.Errorf(wire.Code_CONFLICT, "%s is a copy of the folder of %s; %s", dir, original, advice)
	}
	id, err := dir.LoadIdentity()
	if err != nil {
		return err
	}
	var last []string
	for _, m := range membership.Known(dir.AddressesFile()) {
		if m.ID == id.Self().ID {
			last = append(last, m.Address)
		}
	}
	if found := whoAnswers(last, startProbeTimeout); len(found) > 0 && found[0].Identity == id.Self() {
		if err := dir.MarkAsCopy(describe(found)); err != nil {
			return err
		}
		return wire.Errorf(wire.Code_CONFLICT, "%s is a copy of the folder of %s, which is running; %s", dir, describe(found), advice)
	}
	return nil
}
