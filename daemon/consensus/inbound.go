package consensus

import (
	"cmp"
	"errors"
	"fmt"
	"io"

	"github.com/hashicorp/raft"

	"chubby/internal/wait"
)

func (n *Node) accept() {
	for {
		raw, id, err := n.config.Network.Accept()
		if err != nil {
			n.fail(fmt.Errorf("accept connections from members: %w", err))
			return
		}
		n.Wake(id)
		n.tasks.Go(func() { n.serve(newConn(n.ctx, raw, n.config.ioTimeout()), id) })
	}
}

// serve answers one member's requests. Any failure is told by closing the connection.
func (n *Node) serve(c *conn, id string) {
	defer c.close()
	p, from := n.peer(id), raftHeader(id)
	var err error
	for err == nil {
		err = n.serveRequest(c, p, from)
	}
	if errors.Is(err, errProtocol) {
		n.config.Logger.Warn("closed a member's connection", "member", id, "error", err)
	}
	if leader, _ := n.Leader(); leader == id {
		wait.Wake(n.leaderHungUp)
	}
}

func (n *Node) serveRequest(c *conn, p *peer, from raft.RPCHeader) error {
	k, body, err := c.receive()
	if err != nil {
		return err
	}
	request, err := newRequest(k, from)
	if err != nil {
		return err
	}
	if err := decode(body, request); err != nil {
		return err
	}
	response, err := n.answerPeer(request, c, p)
	if err == nil {
		_, err = c.send(k, response)
	}
	return err
}

// answerPeer answers greetings, and the other requests of the one run of the peer that this member talks to.
func (n *Node) answerPeer(request any, c *conn, p *peer) (any, error) {
	if c.greeted && !p.isCurrentRun(c) {
		return nil, errReplaced
	}
	if r, ok := request.(*termRequest); ok && r.greeting.self.run.nonce != 0 {
		ours, err := p.answerGreeting(c, r.greeting)
		return &termResponse{greeting: ours}, err
	}
	if !c.greeted { // a member of version 1
		if _, err := p.answerGreeting(c, greeting{}); err != nil || !c.greeted {
			return nil, cmp.Or(err, errDuplicate)
		}
	}
	if n.recovering.Load() {
		if response := n.answerRecovering(request); response != nil {
			return response, nil
		}
	}
	return n.answer(request, c)
}

func (n *Node) answer(request any, c *conn) (any, error) {
	switch r := request.(type) {
	case *raft.AppendEntriesRequest:
		if r.PrevLogEntry == 0 && len(r.Entries) == 0 {
			return n.answerHeartbeat(r)
		}
		return n.answerAppend(r)
	case *raft.InstallSnapshotRequest:
		return n.answerSnapshot(r, c)
	case *raft.RequestVoteRequest:
		n.forgetLeaderWhileStanding()
		r.ID = n.voterIDFor(r.ID, position{r.LastLogTerm, r.LastLogIndex})
	case *raft.RequestPreVoteRequest:
		n.forgetLeaderWhileStanding()
		last := position{r.LastLogTerm, r.LastLogIndex}
		if n.lastPosition().compare(last) > 0 {
			defer n.peer(string(r.ID)).stoodBehind.Fire()
		}
		r.ID = n.voterIDFor(r.ID, last)
	case *raft.TimeoutNowRequest:
		// This member may have been removed while the request was delayed. The request names no term, and Raft
		// would obey it, and unseat the leader, even without a vote of its own.
		if !hasVote(n.configuration(), n.config.ID) {
			return &raft.TimeoutNowResponse{}, nil
		}
		// A member that has just restarted is still asking for pre-votes, and Raft would then wait out that round.
		// A heartbeat first makes it a follower, which stands at once.
		if n.raft.State() == raft.Candidate {
			_, _ = n.askRaft(&raft.AppendEntriesRequest{RPCHeader: r.RPCHeader, Term: n.raft.CurrentTerm()}, nil)
		}
		n.motive.give(ReasonHandOver)
	case *termRequest:
		return &termResponse{term: n.raft.CurrentTerm()}, nil
	case *surveyRequest:
		return n.answerSurvey(string(r.suspect))
	}
	return n.askRaft(request, nil)
}

// askRaft has Raft's main loop handle a request.
func (n *Node) askRaft(request any, stream io.Reader) (any, error) {
	reply := make(chan raft.RPCResponse, 1)
	select {
	case n.inbox <- raft.RPC{Command: request, Reader: stream, RespChan: reply}:
		return n.awaitReply(reply)
	case <-n.ctx.Done():
		return nil, ErrStopped
	}
}

func (n *Node) awaitReply(reply <-chan raft.RPCResponse) (any, error) {
	select {
	case r := <-reply:
		return r.Response, r.Error
	case <-n.ctx.Done():
		return nil, ErrStopped
	}
}

// answerHeartbeat answers by itself if the main loop is busy.
//
// A follower's main loop waits for each write. With slow disks the leader would get no heartbeat answered in
// time, and step down. Only a heartbeat of the present leader and term is answered here, since that changes
// nothing. And not with a hung disk: the leader must not count on this member then.
func (n *Node) answerHeartbeat(r *raft.AppendEntriesRequest) (any, error) {
	reply := make(chan raft.RPCResponse, 1)
	select {
	case n.inbox <- raft.RPC{Command: r, RespChan: reply}:
		return n.awaitReply(reply)
	default:
	}
	if leader, _ := n.Leader(); leader != string(r.ID) || r.Term != n.raft.CurrentTerm() || n.diskHung() {
		return n.askRaft(r, nil)
	}
	return &raft.AppendEntriesResponse{Term: r.Term, LastLog: n.raft.LastIndex(), Success: true}, nil
}

// answerAppend also accepts entries whose predecessor is within this member's snapshot.
//
// That happens when a request is repeated just after a snapshot was installed. Raft looks for the predecessor only
// in the log, rejects the request, and is sent the snapshot again and again. What a snapshot covers is committed,
// so it matches every later leader's log. The request is therefore tried again without that part, and with no
// predecessor to check. No newer snapshot may come between: the old entries would land in the log that it had emptied,
// and no new one could follow them.
func (n *Node) answerAppend(r *raft.AppendEntriesRequest) (any, error) {
	if err := n.checkLeader(r.Term, position{r.PrevLogTerm, r.PrevLogEntry}, r.Entries); err != nil {
		return nil, err
	}
	response, err := n.askRaft(r, nil)
	if err != nil || response.(*raft.AppendEntriesResponse).Success {
		return response, err
	}
	if n.installing.Acquire(n.ctx, 1) != nil {
		return nil, ErrStopped
	}
	defer n.installing.Release(1)
	_, snapshot := n.positions()
	if r.PrevLogEntry > snapshot.index {
		return response, nil
	}
	r.Entries = r.Entries[min(snapshot.index-r.PrevLogEntry, uint64(len(r.Entries))):]
	r.PrevLogEntry, r.PrevLogTerm = 0, 0
	return n.askRaft(r, nil)
}

// answerSnapshot skips a snapshot whose entries this member already has, as when it comes late or twice.
// Installing it would empty the log, and so lose later entries that the leader may have counted as stored.
func (n *Node) answerSnapshot(r *raft.InstallSnapshotRequest, c *conn) (any, error) {
	if err := n.checkLeader(r.Term, position{r.LastLogTerm, r.LastLogIndex}, nil); err != nil {
		return nil, err
	}
	if n.installing.Acquire(n.ctx, 1) != nil {
		return nil, ErrStopped
	}
	defer n.installing.Release(1)
	// Raft reads the stream on its main loop, which a frozen leader must not hold for ever.
	c.readTimeout = n.config.ioTimeout()
	stream := io.LimitReader(c.in, r.Size)
	var response any
	var err error
	if n.hasEntriesUpTo(position{r.LastLogTerm, r.LastLogIndex}) {
		_, err = io.Copy(io.Discard, stream)
		term := n.raft.CurrentTerm()
		response = &raft.InstallSnapshotResponse{Term: term, Success: r.Term >= term}
	} else {
		response, err = n.askRaft(r, stream)
	}
	if err != nil {
		n.config.Logger.Warn("could not take the master's snapshot", "error", err)
		return nil, err
	}
	c.readTimeout = 0
	return response, nil
}

// hasEntriesUpTo reports whether this member has every entry up to a committed one.
func (n *Node) hasEntriesUpTo(committed position) bool {
	if _, snapshot := n.positions(); committed.index <= snapshot.index {
		return true
	}
	var entry raft.Log
	return n.config.Store.GetLog(committed.index, &entry) == nil && entry.Term == committed.term
}
