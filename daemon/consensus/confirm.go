package consensus

import (
	"slices"
	"sync"
	"time"

	"chubby/internal/wait"
)

// rounds is the state of a term's quorum rounds.
//
// Each call of Confirm takes the next ticket. A question to a voter stands for every ticket that was taken before
// it was sent, and a ticket is confirmed once a majority has answered for it. Each voter has at most one question
// outstanding. So a thousand callers share a few messages, and a slow voter delays nobody.
type rounds struct {
	mu        sync.Mutex // guards the rest, and every voterRounds
	issued    uint64     // the last ticket taken
	confirmed uint64     // the last ticket that a majority has answered for
	voters    map[string]*voterRounds
	advanced  wait.Signal
}

type voterRounds struct {
	answered uint64 // the last ticket
	asking   bool
}

// Confirm returns nil if no later leader had been elected when the call began: a majority of the latest
// configuration's voters has answered a message sent after that, none of them from a later term, and this
// member's term is still the same. Otherwise it returns ErrNotLeader, and the term is over.
//
// Raft's VerifyLeader is no substitute: it counts non-voters, and answers to messages sent earlier.
func (t *Term) Confirm() error {
	r := &t.rounds
	r.mu.Lock()
	r.issued++
	ticket := r.issued
	r.mu.Unlock()
	t.advanceRounds()
	for {
		advanced := r.advanced.Next()
		r.mu.Lock()
		confirmed := r.confirmed >= ticket
		r.mu.Unlock()
		if t.ctx.Err() != nil {
			return ErrNotLeader
		}
		if confirmed {
			return nil
		}
		select {
		case <-advanced:
		case <-t.Done():
		}
	}
}

// advanceRounds counts the answers, and asks the voters that owe one.
func (t *Term) advanceRounds() {
	r := &t.rounds
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.confirmed == r.issued || t.ctx.Err() != nil {
		return
	}
	voters := t.node.voters()
	answered := make([]uint64, 0, 8)
	for _, id := range voters {
		v := r.voters[id]
		if v == nil {
			v = new(voterRounds)
			r.voters[id] = v
		}
		if id == t.node.config.ID {
			v.answered = r.issued
		} else if v.answered < r.issued && !v.asking {
			v.asking = true
			go t.ask(t.node.peer(id), v)
		}
		answered = append(answered, v.answered)
	}
	slices.Sort(answered)
	if ticket := answered[len(voters)-majority(voters)]; ticket > r.confirmed {
		r.confirmed = ticket
		r.advanced.Fire()
	}
}

func (t *Term) ask(p *peer, v *voterRounds) {
	r := &t.rounds
	var ticket uint64
	began := time.Now()
	err := p.retryWhileLeading(t.number, func() error {
		r.mu.Lock()
		ticket = r.issued
		r.mu.Unlock()
		var response termResponse
		err := p.call(kindTerm, &termRequest{}, &response)
		if err == nil && response.term > t.number {
			return ErrNotLeader // Raft's next heartbeat gets that term too, and it steps down
		}
		return err
	})
	r.mu.Lock()
	if r.confirmed >= ticket {
		r.mu.Unlock()
		t.node.restSpare(began)
		r.mu.Lock()
	}
	v.asking = false
	if err == nil {
		v.answered = ticket
	}
	r.mu.Unlock()
	if err == nil {
		t.advanceRounds()
	}
}
