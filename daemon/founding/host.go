// Package founding decides what a host with a secret and an empty folder does: wait, join a cell, or found one.
//
// Two cells would each grant the same lock, so a host founds one only if it knows of an instant at which every
// expected replica was empty, and none was about to get a member. One round of questions cannot show that. Birch may
// answer that it is empty and then join cedar's cell, and cedar be wiped before it is asked. So a host takes three steps:
//
//  1. It asks every seed. All must be empty and idle, and its own name must be the lowest.
//  2. It becomes busy, and from then on tells that to whoever asks.
//  3. It asks every seed again. All others must still be idle, and in the same turn.
//
// A host begins a new turn at each start and whenever it has been busy, which it also is while it tries to join.
// So the others were empty and idle from their first answers to their second, and step 2 lies between. From that
// instant this host is busy or has data, until it is wiped, and no other can pass step 3.
//
// Host is that decision, with no network, clock or disk. Ask and Serve carry its questions and answers.
package founding

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
)

// Standing is what is found at an address.
type Standing string

// The standings. Only a host that has proved the secret can have one of the last three.
const (
	Unknown Standing = "unknown" // no answer, or one from a stranger
	Member  Standing = "member"  // of any cell
	Idle    Standing = "idle"    // empty
	Busy    Standing = "busy"    // empty, but founding or joining
	Saved   Standing = "saved"   // has no member, but the data of a former one
)

// Answer is what one address of a seed has said, or why it has not.
type Answer struct {
	Standing Standing `json:"standing"`
	Name     string   `json:"name"`
	Turn     string   `json:"turn"`

	Seed    string `json:"-"`
	Address string `json:"-"`
	Trouble string `json:"-"` // for Unknown
}

// Action is what a host does next.
type Action int

// The actions. After a Join or a Found that has failed, call Host.Rest.
const (
	Wait     Action = iota // and then ask again
	AskAgain               // at once
	Join
	Found
)

// Decision is an action, and what it needs.
type Decision struct {
	Action  Action
	Members []string // for Join: the addresses at which members have answered
	Reason  string   // for Wait
}

// Config describes a host.
type Config struct {
	Name    string
	Expect  int  // 0 for a host that never founds
	Saved   bool // its folder has the data of a former member
	NewTurn func() string
}

// Host is one run of a host that has no member. It is safe for concurrent use.
type Host struct {
	config Config

	mu     sync.Mutex // guards the rest
	turn   string
	busy   bool
	agreed map[string]Answer // by turn: the answers of step 1, during step 3
}

// NewHost returns an idle host.
func NewHost(config Config) *Host { return &Host{config: config, turn: config.NewTurn()} }

// Answer is what the host tells those who ask, itself among them.
func (h *Host) Answer() Answer {
	h.mu.Lock()
	defer h.mu.Unlock()
	answer := Answer{Standing: Idle, Name: h.config.Name, Turn: h.turn}
	if h.config.Saved {
		answer.Standing = Saved
	} else if h.busy {
		answer.Standing = Busy
	}
	return answer
}

// Rest makes the host idle, in a new turn.
func (h *Host) Rest() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.restLocked()
}

func (h *Host) restLocked() { h.turn, h.busy, h.agreed = h.config.NewTurn(), false, nil }

// Decide takes the answers of all the seeds, each asked since the last call.
func (h *Host) Decide(answers []Answer) Decision {
	h.mu.Lock()
	defer h.mu.Unlock()
	if members := membersAmong(answers); len(members) > 0 {
		h.busy, h.agreed = true, nil
		return Decision{Action: Join, Members: members}
	}
	hosts, obstacle := h.reviewLocked(answers)
	switch {
	case obstacle == "" && h.agreed == nil:
		h.busy, h.agreed = true, hosts
		return Decision{Action: AskAgain}
	case obstacle == "" && maps.EqualFunc(hosts, h.agreed, func(Answer, Answer) bool { return true }):
		return Decision{Action: Found}
	case obstacle == "":
		obstacle = "a replica that has just restarted"
	}
	if h.busy {
		h.restLocked()
	}
	return Decision{Action: Wait, Reason: obstacle}
}

func membersAmong(answers []Answer) (addresses []string) {
	for _, a := range answers {
		if a.Standing == Member {
			addresses = append(addresses, a.Address)
		}
	}
	return addresses
}

// reviewLocked returns the hosts that have answered, by turn, or else what keeps this one from founding a cell.
func (h *Host) reviewLocked(answers []Answer) (hosts map[string]Answer, obstacle string) {
	hosts = map[string]Answer{}
	var missing []string
	for _, a := range answers {
		switch {
		case a.Standing == Unknown:
			missing = append(missing, fmt.Sprintf("%s (%s)", a.Seed, a.Trouble))
		case a.Standing == Saved:
			missing = append(missing, fmt.Sprintf("%s (it has the data of a former cell: run `chubby restore` there, or empty its folder)", a.Seed))
		case a.Standing != Idle && a.Turn != h.turn:
			missing = append(missing, fmt.Sprintf("%s (it is founding or joining a cell)", a.Seed))
		default:
			hosts[a.Turn] = a
		}
	}
	var names []string
	for _, a := range hosts {
		names = append(names, a.Name)
	}
	slices.Sort(names)
	_, listed := hosts[h.turn]
	switch {
	case h.config.Expect == 0:
		return nil, strings.Join(append([]string{"a cell to join at the seeds"}, missing...), "; ")
	case len(missing) > 0:
		return nil, strings.Join(missing, "; ")
	case len(hosts) != h.config.Expect:
		return nil, fmt.Sprintf("exactly %d replicas, as --expect says; the seeds lead to %d, named %q", h.config.Expect, len(hosts), names)
	case !listed:
		return nil, "the seeds to found a cell, since this host is not among them"
	case len(slices.Compact(slices.Clone(names))) < len(names):
		return nil, fmt.Sprintf("the replicas to have different names, and not %q; give each its own --name", names)
	case names[0] != h.config.Name:
		return nil, fmt.Sprintf("%q to found the cell", names[0])
	}
	return hosts, ""
}
