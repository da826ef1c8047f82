package daemon

import (
	"context"
	"crypto/tls"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"chubby/internal/pki"
	"chubby/internal/wire"
	"chubby/membership"
)

// Two cells with the same files, or two members with the same folder, would each grant the same lock.
// The checks here look for the twin before it is too late. They can find only one that answers.

const (
	foundingProbeTimeout = 3 * time.Second
	startProbeTimeout    = time.Second // a member that has really moved may wait this long for its old address

	copiedFile = "copied" // in a member's folder, once that has been found to be a copy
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

func (s Settings) seedAddresses() (seeds []string) {
	for _, seed := range s.Seeds {
		seeds = append(seeds, seed.withPort(wire.DefaultPort))
	}
	return seeds
}

// checkSeedsAreSilent is for a founder. Its seeds answer when a host has lost its folder, and runs the
// command that once founded the cell again.
func checkSeedsAreSilent(settings Settings) error {
	if found := whoAnswers(settings.seedAddresses(), foundingProbeTimeout); len(found) > 0 {
		return wire.Errorf(wire.Code_CONFLICT, "a cell is running at the seeds: %s; a second one would grant the same locks, so join that one with `chubby invite replica` and `chubby join`", describe(found))
	}
	return nil
}

// checkReplicasAreStopped is for a restore. It refuses for a replica of any cell, since another operator
// may have recovered the same cell on that host.
func checkReplicasAreStopped(addresses []string) error {
	found := slices.DeleteFunc(whoAnswers(addresses, foundingProbeTimeout), func(n neighbour) bool { return n.Role != pki.RoleReplica })
	if len(found) > 0 {
		return wire.Errorf(wire.Code_CONFLICT, "the old cell's hosts still serve: %s; two cells would each grant the same lock, so stop them for good, or give --copy if no client of theirs will ever use this one", describe(found))
	}
	return nil
}

// knownReplicas returns where the member in dir last knew the replicas to be.
func knownReplicas(dir string) (addresses []string) {
	id, _ := loadIdentity(dir) // a damaged member knows less
	for _, m := range slices.Concat(membership.Known(filepath.Join(dir, addressesFile)), id.firstContacts) {
		if m.Role == pki.RoleReplica {
			addresses = append(addresses, m.Address)
		}
	}
	return addresses
}

// checkNotACopy asks who is at the address where the member in dir last ran. If that is this same
// member, the folder has been copied, as by cloning a virtual machine. The copy remembers that. Otherwise
// its service manager would start it again and again, until one day the original was out of its reach.
func checkNotACopy(dir string) error {
	const advice = "if it is meant to be a new member, empty it and join with a new invitation; if the member is meant to move here, stop it there and copy its folder again"
	mark := filepath.Join(dir, copiedFile)
	if original, err := os.ReadFile(mark); err == nil {
		return wire.Errorf(wire.Code_CONFLICT, "%s is a copy of the folder of %s; %s", dir, original, advice)
	}
	id, err := loadIdentity(dir)
	if err != nil {
		return err
	}
	var last []string
	for _, m := range membership.Known(filepath.Join(dir, addressesFile)) {
		if m.ID == id.Identity.ID {
			last = append(last, m.Address)
		}
	}
	if found := whoAnswers(last, startProbeTimeout); len(found) > 0 && found[0].Identity == id.Identity {
		if err := replaceFile(mark, []byte(describe(found))); err != nil {
			return err
		}
		return wire.Errorf(wire.Code_CONFLICT, "%s is a copy of the folder of %s, which is running; %s", dir, describe(found), advice)
	}
	return nil
}
