package master

import (
	"cmp"
	"time"

	"chubby/internal/wire"
)

// This file takes clients' messages to the part of the leader that deals with each.

// greet takes up a Hello.
func (l *leader) greet(st *stream) {
	delete(l.server.lobby.streams, st)
	st.leader, st.link.served = l, true
	switch hello := st.hello; {
	case hello.Share != nil && hello.Peer == nil && st.link.origin.Member:
		l.relays.share(st)
	case hello.Resume != nil && st.link.sharing != nil:
		l.resume(st)
	default:
		l.greeter.greet(st)
	}
}

// handle takes a message of a stream that has been welcomed. One that is out of place closes the stream.
func (l *leader) handle(st *stream, message *wire.ClientMessage) {
	s := st.session
	if attach := message.GetAttach(); attach != nil {
		l.attach(st, attach.Number)
		return
	}
	if s.stream != st {
		st.close()
		return
	}
	switch m := message.Body.(type) {
	case *wire.ClientMessage_Credit:
		st.onCredit(m.Credit)
	case *wire.ClientMessage_Command:
		l.onCommand(st, m.Command)
	case *wire.ClientMessage_Query:
		l.onQuery(st, m.Query)
	case *wire.ClientMessage_KeepAlive:
		l.leases.onKeepAlive(st, m.KeepAlive.Stamp)
	case *wire.ClientMessage_RenewCache:
		l.cacheLeases.onRenew(st, m.RenewCache.Stamp)
	case *wire.ClientMessage_Invalidated:
		l.cacheLeases.acknowledge(s.cache, m.Invalidated)
	case *wire.ClientMessage_CacheEmptied:
		l.cacheLeases.onEmptied(s)
	case *wire.ClientMessage_Unwatch:
		l.watches.stop(st, m.Unwatch)
		l.trees.unfollow(st, m.Unwatch)
	case *wire.ClientMessage_Ping:
		st.send(&wire.ServerMessage{Body: &wire.ServerMessage_Pong{Pong: true}})
	default:
		st.close()
	}
}

// handleRelay takes a message on one of a relay's own streams. One that is out of place closes the stream.
func (l *leader) handleRelay(st *stream, message *wire.ClientMessage) {
	shared := st.link.sharing
	if st != shared.control {
		l.onSharedQuery(st, message)
		return
	}
	switch m := message.Body.(type) {
	case *wire.ClientMessage_KeepAlives:
		l.relays.onKeepAlives(shared, m.KeepAlives)
	case *wire.ClientMessage_RenewCache:
		l.relays.onRenewCache(shared, m.RenewCache.Stamp)
	case *wire.ClientMessage_InvalidatedOne:
		l.cacheLeases.acknowledgeOne(shared.cache, m.InvalidatedOne)
	case *wire.ClientMessage_CacheEmptied:
		l.relays.onEmptied(shared)
	case *wire.ClientMessage_Stopping:
		l.relays.onStopping(shared)
	default:
		st.close()
	}
}

func (l *leader) onSharedQuery(st *stream, message *wire.ClientMessage) {
	l.counters.Queries++
	asked := cmp.Or(message.GetFetch(), message.GetSubscribe())
	q := asked.GetQuery()
	if q == nil || q.Validate() != nil || len(st.link.streams) > maxSharedStreams {
		st.close()
		return
	}
	if st.owner == "" {
		// Other principals may join a subscription, and should not wait behind the reads of the one who began it.
		if st.owner = shorten(asked.Principal); message.GetSubscribe() != nil {
			st.owner += "\x00subscriptions"
		}
	}
	switch {
	case message.GetFetch() != nil && cacheKey(q) != "" && q.After == "":
		l.gate.afterRecall(st, q, func() { l.reads.start(st, q) })
	case message.GetSubscribe() != nil && isWatch(q):
		l.watches.subscribe(st, q)
	case message.GetSubscribe() != nil && q.Kind == wire.Query_FOLLOW_TREE:
		l.trees.subscribe(st, q)
	default:
		st.close()
	}
}

// attach makes st the session's stream. Its client has emptied its cache.
func (l *leader) attach(st *stream, number uint64) {
	s := st.session
	if l.leases.sessions[s.id] != s {
		st.refuse(errExpired)
		return
	}
	if number <= s.streamNumber { // it was held up in the network, and the client has moved on to another stream
		st.close()
		return
	}
	if !s.arrived {
		l.crowd.noteArrival()
	}
	l.greeter.forget(s)
	s.takeStream(st, number)
	l.cacheLeases.drop(s)
	if s.flagged && st.link.sharing != nil { // its leases are now its relay's, and the next master need not wait for it
		l.cacheLeases.unflag(&s.cacher, nil)
	}
}

// resume makes st the session's stream again, for a relay that has kept the client's connection open. It needs no
// quorum round of its own: the session is older than that of the shared link.
func (l *leader) resume(st *stream) {
	resume, s := st.hello.Resume, l.greeter.find(st)
	switch {
	case s == nil:
	case resume.Number < s.streamNumber, resume.Number == s.streamNumber && s.stream != nil && !st.link.sharing.follows(s.stream.link.sharing):
		st.close() // the client or the relay has moved on
	default:
		if !s.arrived {
			s.keepAliveDelay = wire.KeepAliveDelay(s.lease()) - time.Duration(resume.SilentMs)*time.Millisecond
		}
		st.enter(s)
		s.takeStream(st, resume.Number)
	}
}

// onClosed is called when one of the leader's streams has closed.
func (l *leader) onClosed(st *stream) {
	l.watches.stopAll(st)
	l.trees.stopAll(st)
	if s := st.session; s != nil && s.stream == st {
		l.cacheLeases.forgetAfterLease(s.cache)
		s.stream = nil
	} else if shared := st.link.sharing; shared != nil && shared.control == st {
		l.relays.onClosed(shared)
	}
}

// onCommand takes a session's command. Unless it is refused here, its reply comes from the machine.
func (l *leader) onCommand(st *stream, c *wire.Command) {
	c.Session = st.session.id
	if err := cmp.Or(l.checkVersion(c.Needs()), c.Validate()); err != nil {
		l.countCommand(c, err.Code)
		st.reply(c.Seq, &wire.Result{Error: err})
		l.forwardAcks(st, c)
		return
	}
	p, ok := l.proposer.accept(st, c)
	if !ok {
		return
	}
	l.counters.Commands++
	switch edit, acquire := c.GetEdit(), c.GetAcquire(); {
	case edit != nil && l.machine.CheckEdit(edit) == nil: // one that fails that check changes nothing
		if waits := l.gate.submit(p, edit.Steps); waits {
			l.forwardAcks(st, c)
		}
	case c.NeedsPreparing() && st.session.Admin:
		go l.prepare(p)
	case acquire != nil && l.machine.WouldWait(acquire):
		l.proposer.enqueuePatiently(p)
	default:
		l.proposer.enqueue(p)
	}
}

// forwardAcks logs the acknowledgements of a command that is refused or waits at the gate, under no
// number. The client sends each only once. If they were lost, the replies that the machine keeps would
// in the end leave no room for the session's calls, releases included.
func (l *leader) forwardAcks(st *stream, c *wire.Command) {
	if len(c.Acks) == 0 || len(c.Acks) > wire.MaxCallsInFlight {
		return
	}
	if p, ok := l.proposer.accept(st, &wire.Command{Session: c.Session, Acks: c.Acks}); ok {
		l.proposer.enqueuePatiently(p)
	}
}

// prepare has the rest of the member work on a command first, which may take seconds.
func (l *leader) prepare(p proposal) {
	err := l.config.Host.Prepare(l.ctx, p.command)
	l.mu.Lock()
	defer l.mu.Unlock()
	switch {
	case l.ended():
	case err != nil:
		l.countCommand(p.command, wire.CodeOf(err))
		p.from.reply(p.command.Seq, &wire.Result{Error: wire.ToError(err)})
		l.proposer.settle(p)
		l.forwardAcks(p.from, p.command)
	default:
		l.proposer.enqueue(p)
	}
}

func (l *leader) onQuery(st *stream, q *wire.Query) {
	l.counters.Queries++
	if len(q.After) > wire.MaxPathBytes || q.SizeVT() > 4*wire.MaxPathBytes { // no client makes such a query
		st.close()
		return
	}
	switch err := cmp.Or(l.checkVersion(q.Needs()), q.Validate()); {
	case err != nil:
		st.answer(q, &wire.Answer{Error: err})
	case (isWatch(q) || q.Kind == wire.Query_FOLLOW_TREE) && st.link.sharing != nil: // the relay takes all that it understands
		st.answer(q, &wire.Answer{Error: wire.TooOld(q.Needs(), []string{st.link.origin.Name})})
	case isWatch(q):
		l.watches.start(st, q)
	case q.Kind == wire.Query_FOLLOW_TREE:
		l.trees.follow(st, q)
	case q.Kind == wire.Query_TREE:
		l.trees.read(st, q)
	case q.Kind == wire.Query_BACKUP:
		l.reads.onBackup(st, q)
	case q.Kind == wire.Query_VERIFY:
		l.onVerify(st, q)
	case q.Kind == wire.Query_TRAFFIC:
		l.onTraffic(st, q)
	default:
		l.reads.start(st, q)
	}
}

func (l *leader) onVerify(st *stream, q *wire.Query) {
	switch verifier := l.config.Verifier; {
	case !st.isAdmin():
		st.answer(q, &wire.Answer{Error: wire.Errorf(wire.Code_PERMISSION_DENIED, "only an administrator may compare the replicas; run it as root on a replica, or with admin credentials")})
	case verifier == nil:
		st.answer(q, &wire.Answer{Error: wire.Errorf(wire.Code_UNAVAILABLE, "this member does not compare states")})
	default:
		answer := &wire.Answer{}
		st.await(func(send func()) {
			go func() {
				verification, err := verifier.Verify(l.ctx)
				l.mu.Lock()
				defer l.mu.Unlock()
				answer.Verification, answer.Error = verification, wire.ToError(err)
				send()
			}()
		}, func() { st.answer(q, answer) })
	}
}

// checkVersion refuses what the cell's version does not know, and names the replicas that hold it back.
func (l *leader) checkVersion(needs uint32) *wire.Error {
	if needs <= l.machine.Version() {
		return nil
	}
	var outdated []string
	for _, m := range l.machine.Roster().Members {
		if versionOf := l.config.VersionOf; !m.Agent && (versionOf == nil || versionOf(m.Id) < needs) {
			outdated = append(outdated, m.Name)
		}
	}
	return wire.TooOld(needs, outdated)
}
