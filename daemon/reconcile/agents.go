package reconcile

import (
	"context"
	"log/slog"
	"time"

	"chubby/daemon/master"
	"chubby/internal/wait"
	"chubby/internal/wire"
	"chubby/membership"
)

// longestWatch bounds how long one master must itself have missed an agent.
const longestWatch = 10 * time.Minute

// Agents forgets the agents that joined by the secret and have been absent for forgetAfter. Those that were
// invited stay, since they could not come back by themselves. It is for the master, and runs until ctx ends.
func Agents(ctx context.Context, cell master.Cell, gossiped func() []membership.Member, forgetAfter time.Duration, log *slog.Logger) {
	w := agentWatch{forgetAfter: forgetAfter}
	for wait.Sleep(ctx, w.patience()/2) {
		roster, _ := cell.Roster()
		absences := w.look(roster, gossiped(), time.Now())
		if absences.SizeVT() == 0 {
			continue
		}
		if _, err := cell.Propose(ctx, &wire.Command{Op: &wire.Command_Absences{Absences: absences}}, nil); err != nil {
			continue
		}
		after, _ := cell.Roster()
		for _, id := range absences.Forget {
			if after.Member(id) == nil {
				log.Info("forgot an agent that has long been absent", "name", roster.Member(id).Name, "after", forgetAfter)
			}
		}
	}
}

// agentWatch is what one master has seen of the agents.
//
// The roster has the date on which an agent went, so the count goes on through fail-overs. But a new master has
// yet to hear from the agents, and its clock may be wrong. So it acts only on one that it has missed for a while.
type agentWatch struct {
	forgetAfter time.Duration
	missedSince map[string]time.Time
}

func (w *agentWatch) patience() time.Duration { return min(w.forgetAfter/4, longestWatch) }

func (w *agentWatch) look(roster *wire.Roster, gossiped []membership.Member, now time.Time) *wire.Absences {
	alive := map[string]bool{}
	for _, m := range gossiped {
		alive[m.ID] = m.Alive
	}
	absences, missed := &wire.Absences{}, map[string]time.Time{}
	for _, m := range roster.GetMembers() {
		if !m.Agent || !m.BySecret {
			continue
		}
		if alive[m.Id] {
			if m.AbsentSinceUnixMs != 0 {
				absences.Back = append(absences.Back, m.Id)
			}
			continue
		}
		since, known := w.missedSince[m.Id]
		if !known {
			since = now
		}
		switch missed[m.Id] = since; {
		case now.Sub(since) < w.patience():
		case m.AbsentSinceUnixMs == 0:
			absences.Gone = append(absences.Gone, m.Id)
		case now.Sub(time.UnixMilli(m.AbsentSinceUnixMs)) >= w.forgetAfter:
			absences.Forget = append(absences.Forget, m.Id)
		}
	}
	w.missedSince = missed
	return absences
}
