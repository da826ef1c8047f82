package master

import (
	"cmp"
	"sync"
	"time"

	"chubby/internal/state"
	"chubby/internal/wire"
)

// patience is how long a request that can only join a queue waits for a commit to ride on.
// Were it committed alone, it would stand in the way of the release that it waits for.
const patience = time.Millisecond

// proposal is a command on its way into the log.
type proposal struct {
	command *wire.Command
	bytes   int
	from    *stream   // nil for the master's own
	change  *gated    // nil unless it may change files
	check   Condition // nil unless the master's own command has one
}

// proposer is the group commit: commands that arrive during one commit share the next.
type proposer struct {
	queue       []proposal
	urgent      bool
	wake        chan struct{}
	queuedBytes int        // from arrival until applied
	room        *sync.Cond // signalled when queuedBytes falls
	lastTicket  uint64
	decided     map[uint64]func(*wire.Result)
}

func newProposer(mu *sync.Mutex) proposer {
	return proposer{wake: make(chan struct{}, 1), room: sync.NewCond(mu), decided: map[uint64]func(*wire.Result){}}
}

// decide proposes a command of the master's own. If it applies in this reign, then is called.
func (r *reign) decide(c *wire.Command, then func(*wire.Result)) {
	r.enqueue(r.own(c, then), true)
}

func (r *reign) own(c *wire.Command, then func(*wire.Result)) proposal {
	r.lastTicket++
	c.Session, c.Seq = 0, r.lastTicket
	if then != nil {
		r.decided[c.Seq] = then
	}
	p := proposal{command: c, bytes: c.SizeVT()}
	r.queuedBytes += p.bytes
	return p
}

func (r *reign) onDecided(ticket uint64, result *wire.Result) {
	if then := r.decided[ticket]; then != nil {
		delete(r.decided, ticket)
		then(result)
	}
}

// onCommand takes a session's command. Its reply comes from the machine's effects, not from here.
func (r *reign) onCommand(st *stream, c *wire.Command) {
	c.Session = st.session.id
	if err := cmp.Or(r.checkVersion(c.Needs()), c.Validate()); err != nil {
		st.reply(c.Seq, &wire.Result{Error: err})
		r.forwardAcks(st, c)
		return
	}
	p := proposal{command: c, bytes: c.SizeVT(), from: st}
	for c.GetEdit() != nil && r.queuedBytes > wire.MaxQueuedBytes && !r.ended() {
		r.room.Wait() // on the link's own goroutine, which reads no more meanwhile
	}
	if r.ended() || !st.owe(p.bytes) {
		return
	}
	r.counters.Commands++
	r.queuedBytes += p.bytes
	switch acquire := c.GetAcquire(); {
	case c.GetEdit() != nil && r.machine.CheckEdit(c.GetEdit()) == nil: // or else it changes nothing
		queued := len(r.proposer.queue)
		if r.passGate(p, c.GetEdit().Steps); len(r.proposer.queue) == queued {
			r.forwardAcks(st, c)
		}
	case c.NeedsPreparing() && st.session.Admin:
		go r.prepare(p)
	default:
		r.enqueue(p, acquire == nil || acquire.Try || !r.machine.WouldWait(acquire))
	}
}

// forwardAcks logs the acknowledgements of a command that is refused or waits at the gate, under no
// number. The client sends each only once. If they were lost, the replies that the machine keeps would
// in the end leave no room for the session's calls, releases included.
func (r *reign) forwardAcks(st *stream, c *wire.Command) {
	acks := &wire.Command{Session: c.Session, Acks: c.Acks}
	p := proposal{command: acks, bytes: acks.SizeVT(), from: st}
	if len(c.Acks) > 0 && len(c.Acks) <= wire.MaxCallsInFlight && st.owe(p.bytes) {
		r.queuedBytes += p.bytes
		r.enqueue(p, false)
	}
}

// checkVersion refuses what the cell's version does not know, and names the replicas that hold it back.
func (r *reign) checkVersion(needs uint32) *wire.Error {
	if needs <= r.machine.Version() {
		return nil
	}
	var outdated []string
	for _, m := range r.roster.Members {
		if !m.Agent && (r.VersionOf == nil || r.VersionOf(m.Id) < needs) {
			outdated = append(outdated, m.Name)
		}
	}
	return wire.TooOld(needs, outdated)
}

func (r *reign) prepare(p proposal) {
	err := r.Host.Prepare(r.ctx, p.command)
	r.mu.Lock()
	defer r.mu.Unlock()
	switch {
	case r.ended():
	case err != nil:
		p.from.reply(p.command.Seq, &wire.Result{Error: wire.ToError(err)})
		r.settle(p)
		r.forwardAcks(p.from, p.command)
	default:
		r.enqueue(p, true)
	}
}

func (r *reign) enqueue(p proposal, urgent bool) {
	if len(r.proposer.queue) == 0 || urgent && !r.urgent {
		r.wakeProposer()
	}
	r.proposer.queue = append(r.proposer.queue, p)
	r.urgent = r.urgent || urgent
}

func (r *reign) wakeProposer() {
	select {
	case r.proposer.wake <- struct{}{}:
	default:
	}
}

// settle accounts for a proposal that has applied, or never will.
func (r *reign) settle(p proposal) {
	r.queuedBytes -= p.bytes
	r.room.Broadcast()
	if p.from != nil {
		p.from.repay(p.bytes)
	}
	if p.change != nil {
		r.leaveGate(p.change)
	}
}

func (r *reign) proposeLoop() {
	defer r.resign()
	var applied []proposal
	var impatient <-chan time.Time
	for overdue := false; ; {
		proposals, version, waiting := r.nextProposals(applied, overdue)
		if applied, overdue = proposals, false; len(proposals) > 0 {
			impatient = nil
			if r.term.Propose(r.marshal(proposals, version)) != nil {
				return
			}
			continue
		}
		if waiting && impatient == nil {
			impatient = time.After(patience)
		}
		select {
		case <-r.proposer.wake:
		case <-impatient:
			overdue, impatient = true, nil
		case <-r.ctx.Done():
			return
		}
	}
}

// nextProposals settles the last entry's proposals and takes the next entry's. If it takes none,
// it reports whether patient ones are waiting. Only one entry is ever on its way, so the machine is
// now in the state that the next will find.
func (r *reign) nextProposals(applied []proposal, overdue bool) (next []proposal, version uint32, waiting bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.ended() {
		return nil, 0, false
	}
	for _, p := range applied {
		r.settle(p)
	}
	queue := r.proposer.queue
	if !r.timers.wanted && (len(queue) == 0 || !r.urgent && !overdue) {
		return nil, 0, len(queue) > 0
	}
	clear(applied)
	next = applied[:0]
	var load state.Load
	for bytes := 0; len(queue) > 0 && bytes < wire.MaxBatchBytes && load.Add(r.machine, queue[0].command); queue = queue[1:] {
		p := queue[0]
		queue[0] = proposal{}
		if bytes += p.bytes; r.passesCheck(p) {
			next = append(next, p)
		}
	}
	if r.urgent = len(queue) > 0; r.urgent {
		r.proposer.queue = queue
		r.wakeProposer() // in case every one so far has failed its check
	} else {
		r.proposer.queue = r.proposer.queue[:0]
	}
	if r.timers.wanted {
		next = append(next, r.takeElapse())
	}
	r.counters.Entries++
	return next, r.machine.Version(), false
}

func (r *reign) passesCheck(p proposal) bool {
	if p.check == nil {
		return true
	}
	err := p.check(r.machine.Version(), r.roster)
	if err != nil {
		r.onDecided(p.command.Seq, &wire.Result{Error: err})
		r.settle(p)
	}
	return err == nil
}

func (r *reign) marshal(proposals []proposal, version uint32) []byte {
	batch := &wire.Batch{
		Version: version, Term: r.term.Number(), UnixMs: time.Now().UnixMilli(), QuotaBytes: r.QuotaBytes,
		Commands: make([]*wire.Command, len(proposals)),
	}
	for i, p := range proposals {
		batch.Commands[i], batch.Version = p.command, max(batch.Version, p.command.GetRaiseVersion().GetVersion())
	}
	data, err := batch.MarshalVT()
	if err != nil {
		panic(err) // only a message that changes meanwhile can fail
	}
	return data
}
