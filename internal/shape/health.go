package shape

import (
	"fmt"
	"strings"

	"chubby/client"
	"chubby/daemon/reconcile"
	"chubby/internal/wire"
)

// maxHealthyLag is in log entries. Under load a sound follower is some entries behind at any instant.
const maxHealthyLag = 64

// Problems returns why it is not safe to stop a replica now. The list is never nil.
func Problems(s *client.CellStatus) []string {
	if !s.Quorum {
		return []string{"it has no quorum"}
	}
	found, voters, replicas := []string{}, 0, uint32(0)
	for _, m := range s.Members {
		if m.Role == "voter" {
			voters++
		}
		if m.Role != "agent" {
			replicas++
		}
	}
	if replicas < s.ExpectedReplicas {
		found = append(found, fmt.Sprintf("it has %d of the %d replicas that the master's --expect says", replicas, s.ExpectedReplicas))
	}
	for _, m := range s.Members {
		if problem := ReplicaProblem(m); problem != "" {
			found = append(found, m.Name+" "+problem)
		} else if m.Role == "standby" && voters < reconcile.MaxVoters {
			found = append(found, m.Name+" has yet to get its vote")
		}
	}
	if differing := s.Verification.Differing(); len(differing) > 0 {
		found = append(found, "the states of these differ: "+strings.Join(differing, ", "))
	}
	if s.Frozen {
		found = append(found, "it was just restored, and grants no lock yet")
	}
	return found
}

// ReplicaProblem goes by a master's view. It returns "" for a sound replica, and for an agent.
func ReplicaProblem(m *wire.MemberStatus) string {
	switch {
	case m.Role == "agent":
	case !m.Alive:
		return "is down"
	case m.CatchingUp:
		return "is catching up"
	case m.LagEntries == nil:
		return "has yet to take the master's log"
	case *m.LagEntries > maxHealthyLag:
		return fmt.Sprintf("is %d log entries behind", *m.LagEntries)
	}
	return ""
}
