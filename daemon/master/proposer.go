package master

import (
	"sync"
	"time"

	"chubby/internal/fair"
	"chubby/internal/state"
	"chubby/internal/wire"
)

const (
	// leastPatience is how long a command waits for others to share its entry, where commits are quick.
	leastPatience = time.Millisecond

	// The master's own commands have shares too. Sweeps come by the thousand, and must not delay a session's end.
	masterShare = "the master"
	sweepsShare = "the master's sweeps"
)

// proposal is a command on its way into the log.
type proposal struct {
	command   *wire.Command
	bytes     int
	share     string         // a principal, or one of the master's
	from      *stream        // nil for the master's own
	change    *pendingChange // nil unless it may change files
	condition Condition      // nil unless the master's own command has one
}

// proposer is the group commit: commands that arrive during one commit share the next. When they do not
// all fit, the principals take turns, so one that has 16,000 calls waiting delays another's by one entry.
type proposer struct {
	*tenure
	queue     fair.Queue[proposal]
	urgent    bool // something in the queue is
	wake      wakeup
	underway  underway // used by run alone
	gathering gathering
	// lastMinute, if set, is called as the next entry is put together, and adds a command to it.
	lastMinute func() proposal

	queuedBytes int            // of the proposals, from arrival until they have applied
	queuedBy    map[string]int // the same, of sessions' commands, by principal
	room        *sync.Cond     // signalled when queuedBytes falls

	lastTicket uint64                        // the master's own commands are numbered by tickets
	waiting    map[uint64]func(*wire.Result) // for their results
}

func newProposer(t *tenure) *proposer {
	return &proposer{tenure: t, queuedBy: map[string]int{}, wake: newWakeup(), room: sync.NewCond(t.mu), waiting: map[uint64]func(*wire.Result){}}
}

// propose logs a command of the master's own. If it applies in this term, then is called, unless it is nil.
func (p *proposer) propose(c *wire.Command, then func(*wire.Result)) { p.enqueue(p.own(c, then)) }

// own is propose without the enqueue.
func (p *proposer) own(c *wire.Command, then func(*wire.Result)) proposal {
	p.lastTicket++
	c.Session, c.Seq = 0, p.lastTicket
	if then != nil {
		p.waiting[c.Seq] = then
	}
	own := proposal{command: c, bytes: c.SizeVT(), share: masterShare}
	switch op := c.Op.(type) {
	case *wire.Command_OpenSession:
		own.share = op.OpenSession.Principal
	case *wire.Command_Sweep:
		own.share = sweepsShare
	}
	p.queuedBytes += own.bytes
	return own
}

// onResult takes the result of one of the master's own commands.
func (p *proposer) onResult(ticket uint64, result *wire.Result) {
	if then := p.waiting[ticket]; then != nil {
		delete(p.waiting, ticket)
		then(result)
	}
}

// accept counts in a session's command, which must then be enqueued or settled. It returns false if the
// stream or the term has ended.
//
// When edits arrive faster than they commit, it waits for room and lets go of the mutex meanwhile. Its
// caller is the link's goroutine, so that link is not read either, and the client slows down. A shared link
// must never stop, so there the edit is dropped, and the relay told to send it again.
func (p *proposer) accept(st *stream, c *wire.Command) (proposal, bool) {
	accepted := proposal{command: c, bytes: c.SizeVT(), share: st.session.Principal, from: st}
	room := wire.MaxQueuedBytes
	if accepted.bytes < wire.SmallBytes || p.queuedBy[accepted.share] < wire.MaxFileBytes { // so that one principal's flood of large ones holds up no other
		room *= 2
	}
	for c.GetEdit() != nil && p.queuedBytes > room && !p.ended() {
		if st.link.sharing != nil {
			st.send(&wire.ServerMessage{Body: &wire.ServerMessage_Busy{Busy: c.Seq}})
			return proposal{}, false
		}
		p.room.Wait()
	}
	if p.ended() || !st.reserve(accepted.bytes) {
		return proposal{}, false
	}
	p.queuedBytes += accepted.bytes
	p.queuedBy[accepted.share] += accepted.bytes
	return accepted, true
}

func (p *proposer) enqueue(next proposal) {
	p.queue.Push(next.share, next)
	if p.gathering.noteArrival(p.queue.Len()) || !p.urgent {
		p.wake.send()
	}
	p.urgent = true
}

// enqueuePatiently is for a command that gains nothing by being early, such as a request for a lock that
// is held. If that had an entry to itself, the holder's release would wait behind it.
func (p *proposer) enqueuePatiently(next proposal) {
	p.queue.Push(next.share, next)
	if p.gathering.noteArrival(p.queue.Len()) || p.queue.Len() == 1 {
		p.wake.send()
	}
}

// addLastMinute has the next entry end with the command that build returns then.
func (p *proposer) addLastMinute(build func() proposal) {
	p.lastMinute = build
	p.wake.send()
}

// settle counts out a proposal that has applied, or never will.
func (p *proposer) settle(done proposal) {
	p.queuedBytes -= done.bytes
	p.room.Broadcast()
	if done.from != nil {
		done.from.unreserve(done.bytes)
		if p.queuedBy[done.share] -= done.bytes; p.queuedBy[done.share] == 0 {
			delete(p.queuedBy, done.share)
		}
	}
	if done.change != nil {
		done.change.leaveGate()
	}
}

// run returns when an entry fails or the term ends.
func (p *proposer) run() {
	var spare []proposal
	var impatient <-chan time.Time
	for overdue := false; ; {
		var wake wakeup
		room, roomLater := p.underway.room()
		if room {
			proposals, version, waiting := p.nextEntry(spare, overdue)
			if len(proposals) > 0 {
				spare, impatient, overdue = nil, nil, false
				if p.submit(proposals, version) != nil {
					return
				}
				continue
			}
			if wake = p.wake; waiting && impatient == nil {
				impatient = time.After(p.underway.patience())
			}
		}
		select {
		case <-wake:
		case <-roomLater:
		case <-p.underway.firstApplied():
			spare = p.settleAll(p.underway.finishFirst())
		case <-impatient:
			overdue, impatient = true, nil
		case <-p.ctx.Done():
			return
		}
	}
}

func (p *proposer) submit(proposals []proposal, version uint32) error {
	began := time.Now()
	submitted, err := p.term.Submit(p.marshal(proposals, version))
	p.underway.entries = append(p.underway.entries, entry{submitted, proposals, began})
	return err
}

// settleAll settles an entry's proposals, and returns their slice for the next to use.
func (p *proposer) settleAll(applied []proposal) []proposal {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.ended() {
		return nil
	}
	for _, done := range applied {
		p.settle(done)
	}
	p.gathering.noteApplied(len(applied), 4*p.underway.patience())
	clear(applied)
	return applied[:0]
}

// nextEntry appends the next entry's proposals to next. If it takes none, it reports whether some are waiting for company.
//
// A record of the timers, and a command with a condition, are made from the state that their entry will find. So they
// wait until no other is under way. In a cell of version 1 every entry does, for the sake of the older members.
func (p *proposer) nextEntry(next []proposal, overdue bool) (_ []proposal, version uint32, waiting bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	version = p.machine.Version()
	if p.ended() || !p.underway.empty() && (p.lastMinute != nil || !p.urgent || version < wire.CellVersion2) {
		return nil, 0, false
	}
	if p.lastMinute == nil && (p.queue.Len() == 0 || !p.urgent && !overdue) {
		return nil, 0, p.queue.Len() > 0
	}
	if p.lastMinute == nil && !overdue && p.queuedBytes < wire.MaxBatchBytes && p.gathering.goesOn(p.queue.Len(), &p.underway) {
		return nil, 0, true
	}
	next = p.takeWhatFits(next)
	if build := p.lastMinute; build != nil {
		p.lastMinute = nil
		next = append(next, build())
	}
	if len(next) > 0 {
		p.counters.Entries++
	} else if p.underway.empty() {
		p.underway.load, p.underway.bytes = state.Load{}, 0
		p.wake.send() // every one so far has failed its condition
	}
	return next, version, false
}

// takeWhatFits moves proposals from the queue to next, until what is under way would be too large or take too long.
func (p *proposer) takeWhatFits(next []proposal) []proposal {
	for u := &p.underway; p.queue.Len() > 0 && u.bytes < wire.MaxBatchBytes; {
		first := p.queue.Peek()
		if first.condition != nil && !u.empty() {
			break
		}
		work, fits := u.load.Add(p.machine, first.command)
		if !fits {
			break
		}
		p.queue.Pop(first.bytes + 2*work) // either of which fills an entry at about a million
		if u.bytes += first.bytes; p.meetsCondition(first) {
			next = append(next, first)
		}
	}
	p.urgent = p.queue.Len() > 0
	return next
}

func (p *proposer) meetsCondition(next proposal) bool {
	if next.condition == nil {
		return true
	}
	err := next.condition(p.machine.Version(), p.machine.Roster())
	if err != nil {
		p.onResult(next.command.Seq, &wire.Result{Error: err})
		p.settle(next)
	}
	return err == nil
}

func (p *proposer) marshal(proposals []proposal, version uint32) []byte {
	batch := &wire.Batch{
		Version: version, Term: p.term.Number(), UnixMs: time.Now().UnixMilli(), QuotaBytes: p.quota(),
		Commands: make([]*wire.Command, len(proposals)),
	}
	for i, next := range proposals {
		batch.Commands[i], batch.Version = next.command, max(batch.Version, next.command.GetRaiseVersion().GetVersion())
	}
	data, err := batch.MarshalVT()
	if err != nil {
		panic(err) // only a message that changes meanwhile can fail
	}
	return data
}
