package consensus

import (
	"io"
	"time"

	"github.com/hashicorp/raft"

	"chubby/internal/wait"
)

// transport sends Raft's requests. Its address methods also work without a node.
type transport struct{ node *Node }

var _ raft.WithPreVote = transport{}

func (t transport) Consumer() <-chan raft.RPC     { return t.node.inbox }
func (t transport) LocalAddr() raft.ServerAddress { return raft.ServerAddress(t.node.config.ID) }

func (transport) EncodePeer(id raft.ServerID, _ raft.ServerAddress) []byte { return []byte(id) }
func (transport) DecodePeer(id []byte) raft.ServerAddress                  { return raft.ServerAddress(id) }

// SetHeartbeatHandler declines Raft's fast path, which changes the term outside the main loop:
// a deposed leader could then append under its successor's term.
func (transport) SetHeartbeatHandler(func(raft.RPC)) {}

// AppendEntriesPipeline declines Raft's pipelining, which can deadlock replication while heartbeats go on. See ahead.go.
func (transport) AppendEntriesPipeline(raft.ServerID, raft.ServerAddress) (raft.AppendPipeline, error) {
	return nil, raft.ErrPipelineReplicationNotSupported
}

// AppendEntries sends the entries in parts of bounded size, and stops at the first that is rejected.
func (t transport) AppendEntries(id raft.ServerID, _ raft.ServerAddress,
	request *raft.AppendEntriesRequest, response *raft.AppendEntriesResponse) error {
	p := t.node.peer(string(id))
	t.node.awaitSendable(p.id, request.Term, request.Entries)
	if count := len(request.Entries); count > 0 {
		last := position{request.Term, request.Entries[count-1].Index}
		if p.acceptedAhead(last) {
			p.accepted(last.term, last.index)
			*response = raft.AppendEntriesResponse{Term: last.term, LastLog: last.index, Success: true}
			return nil
		}
		defer p.noteAnswered(last)
	}
	part, began := *request, time.Now()
	for rest := request.Entries; ; {
		count := entriesThatFit(rest)
		part.Entries, rest = rest[:count], rest[count:]
		end := part.PrevLogEntry + uint64(count)
		// A follower may have stale entries past the end of this part, and Raft would commit those too if the
		// commit index covered them. So the index goes no further than what this part proves to match.
		part.LeaderCommitIndex = t.node.storedUpTo(min(request.LeaderCommitIndex, end))
		err := p.retryWhileLeading(part.Term, func() error { return p.call(kindAppend, &part, response) })
		if err != nil || !response.Success {
			return err
		}
		p.accepted(part.Term, end)
		if len(rest) == 0 {
			if catchingUp := len(request.Entries) == maxBatchEntries; count > 0 && !catchingUp && t.node.raft.CommitIndex() >= end {
				t.node.restSpare(began)
			}
			return nil
		}
		part.PrevLogEntry, part.PrevLogTerm = end, part.Entries[count-1].Term
	}
}

func entriesThatFit(entries []*raft.Log) int {
	size := 0
	for i, e := range entries {
		if size += len(e.Data); size > maxAppendBytes && i > 0 {
			return i
		}
	}
	return len(entries)
}

// InstallSnapshot cannot retry by itself, since the snapshot can be read only once. It reports a failure to Raft,
// but only once the peer answers again, so that Raft's back-off stays short.
func (t transport) InstallSnapshot(id raft.ServerID, _ raft.ServerAddress,
	request *raft.InstallSnapshotRequest, response *raft.InstallSnapshotResponse, snapshot io.Reader) error {
	if !t.node.leads(request.Term) {
		return ErrNotLeader
	}
	p := t.node.peer(string(id))
	err := p.callOnNewConn(kindSnapshot, request, response, snapshot)
	if err != nil {
		_ = p.retryWhileLeading(request.Term, func() error { return p.call(kindTerm, &termRequest{}, &termResponse{}) })
	} else if response.Success {
		p.accepted(request.Term, request.LastLogIndex)
	}
	return err
}

// RequestPreVote may ask twice.
//
// The leader freezes, and b's timer runs out first. c refuses b, since it still has a leader. Then c's timer runs
// out, and b refuses c for its shorter log. Now c would agree, but Raft would let a whole election timeout pass
// before b asked again. So b asks again as soon as it has seen c stand with a shorter log.
func (t transport) RequestPreVote(id raft.ServerID, _ raft.ServerAddress,
	request *raft.RequestPreVoteRequest, response *raft.RequestPreVoteResponse) error {
	p := t.node.peer(string(id))
	behind := p.stoodBehind.Next()
	err := p.call(kindPreVote, request, response)
	if err == nil && (response.Granted || response.Term > request.Term) {
		return nil
	}
	if wait.SleepOrWake(t.node.ctx, 2*t.node.config.FailoverTimeout, behind) && wait.IsClosed(behind) {
		return p.call(kindPreVote, request, response)
	}
	return err
}

func (t transport) RequestVote(id raft.ServerID, _ raft.ServerAddress,
	request *raft.RequestVoteRequest, response *raft.RequestVoteResponse) error {
	return t.node.peer(string(id)).call(kindVote, request, response)
}

func (t transport) TimeoutNow(id raft.ServerID, _ raft.ServerAddress,
	request *raft.TimeoutNowRequest, response *raft.TimeoutNowResponse) error {
	return t.node.peer(string(id)).call(kindTimeoutNow, request, response)
}
