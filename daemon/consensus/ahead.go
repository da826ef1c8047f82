package consensus

// Raft sends a follower nothing until that has answered the last request. An entry that is proposed just after another has
// left would wait a round trip and a sync before it set out. So the leader sends it ahead by itself, as it begins to store
// it. When Raft gets round to that entry, it is given the answer that the follower has sent meanwhile.
//
// Nothing depends on this. A request that goes ahead is an ordinary one, on a connection of its own. If it fails, or
// overtakes its predecessor and is rejected, Raft's own request is sent as usual.

import (
	"slices"

	"github.com/hashicorp/raft"
)

// maxAhead bounds the requests that are ahead of Raft's own to one follower. A slower one is better sent many entries at once.
const maxAhead = 2

// appends is what a leader has on its way to one follower.
type appends struct {
	last  position // where the newest request ends, until that is answered
	ahead []*aheadRequest
}

type aheadRequest struct {
	last     position
	nonce    uint64        // of the follower's run
	done     chan struct{} // closed once accepted is set
	accepted bool
}

// sendAhead sends new entries to each voter that is still busy with those before them, unless those are committed.
// It runs on the main loop.
func (n *Node) sendAhead(logs []*raft.Log) {
	previous, last := position{logs[0].Term, logs[0].Index - 1}, logs[len(logs)-1]
	if n.raft.CommitIndex() >= previous.index || !n.leads(last.Term) || entriesThatFit(logs) < len(logs) {
		return
	}
	for _, s := range n.configuration() {
		if s.Suffrage != raft.Voter || string(s.ID) == n.config.ID {
			continue
		}
		p := n.peer(string(s.ID))
		if a := p.goAhead(previous, position{last.Term, last.Index}); a != nil {
			request := &raft.AppendEntriesRequest{
				Term: last.Term, PrevLogEntry: previous.index, PrevLogTerm: previous.term, Entries: logs,
				LeaderCommitIndex: n.storedUpTo(n.raft.CommitIndex()),
			}
			go func() {
				a.accepted = p.appendWithoutDialling(request)
				p.noteAnswered(a.last)
				close(a.done)
			}()
		}
	}
}

// appendWithoutDialling reports whether the follower accepted the request. Raft's own will wait for that answer, and must
// not wait for a dial that hangs while a connection of its own is free. So a missing one is only made for next time.
func (p *peer) appendWithoutDialling(request *raft.AppendEntriesRequest) bool {
	if c := p.takeIdle(); c != nil {
		var response raft.AppendEntriesResponse
		return p.exchange(c, kindAppend, request, &response, nil) == nil && response.Success
	}
	if !p.diallingAhead.Swap(true) {
		go func() {
			defer p.diallingAhead.Store(false)
			if c, err := p.dial(); err == nil {
				p.keepIdle(c)
			}
		}()
	}
	return false
}

// goAhead notes a request that follows previous. It returns nil if that is not on its way, or too much is.
func (p *peer) goAhead(previous, last position) *aheadRequest {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.appends.last != previous || len(p.appends.ahead) >= maxAhead {
		return nil
	}
	a := &aheadRequest{last: last, nonce: p.contact.nonce, done: make(chan struct{})}
	p.appends.last, p.appends.ahead = last, append(p.appends.ahead, a)
	return a
}

// acceptedAhead reports whether the follower has accepted a request that was sent ahead and ends at last.
// Otherwise the caller must send its own, and then call noteAnswered.
//
// Each answer is used once, and only for the run that gave it. A follower that has since come back with an older folder
// no longer has those entries.
func (p *peer) acceptedAhead(last position) bool {
	if a := p.takeAhead(last); a != nil {
		if <-a.done; a.accepted && a.nonce == p.lastContact().nonce {
			return true
		}
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.appends = appends{last: last}
	return false
}

// takeAhead removes the request that ends at last, and those before it.
func (p *peer) takeAhead(last position) *aheadRequest {
	p.mu.Lock()
	defer p.mu.Unlock()
	i := slices.IndexFunc(p.appends.ahead, func(a *aheadRequest) bool { return a.last == last })
	if i < 0 {
		return nil
	}
	a := p.appends.ahead[i]
	p.appends.ahead = slices.Delete(p.appends.ahead, 0, i+1)
	return a
}

func (p *peer) noteAnswered(last position) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.appends.last == last {
		p.appends.last = position{}
	}
}
