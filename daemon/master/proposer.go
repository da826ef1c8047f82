package master

import (
	"sync"
	"time"

	"chubby/internal/wire"
)

// patience is how long a request that can only join a queue waits for a commit to ride on.
// Were it committed alone, it would stand in the way of the release that it waits for.
const patience = time.Millisecond

// proposal is a command on its way into the log.
type proposal struct {
	command *wire.Command
	bytes   int
	from    *stream // nil for the master's own
	change  *gated  // nil unless it may change files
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
	if err := c.Validate(); err != nil {
		st.reply(c.Seq, &wire.Result{Error: err})
		return
	}
	c.Session = st.session.id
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
	case c.GetEdit() != nil:
		queued := len(r.proposer.queue)
		if r.passGate(p, c.GetEdit().Steps); len(r.proposer.queue) == queued {
			r.forwardAcks(c)
		}
	case c.NeedsPreparing() && st.session.Admin:
		go r.prepare(p)
	default:
		r.enqueue(p, acquire == nil || acquire.Try || !r.machine.WouldWait(acquire))
	}
}

// forwardAcks lets the acknowledgements of an edit that waits at the gate go ahead, under no number.
// Otherwise the replies kept meanwhile could leave no room for the session's calls, releases included.
func (r *reign) forwardAcks(c *wire.Command) {
	if len(c.Acks) > 0 {
		acks := &wire.Command{Session: c.Session, Acks: c.Acks}
		p := proposal{command: acks, bytes: acks.SizeVT()}
		r.queuedBytes += p.bytes
		r.enqueue(p, false)
	}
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
	default:
		r.enqueue(p, true)
	}
}

func (r *reign) enqueue(p proposal, urgent bool) {
	if len(r.proposer.queue) == 0 || urgent && !r.urgent {
		select {
		case r.proposer.wake <- struct{}{}:
		default:
		}
	}
	r.proposer.queue = append(r.proposer.queue, p)
	r.urgent = r.urgent || urgent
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
		proposals, waiting := r.nextProposals(applied, overdue)
		if applied, overdue = proposals, false; len(proposals) > 0 {
			impatient = nil
			if r.term.Propose(r.marshal(proposals)) != nil {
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
		case <-r.over:
			return
		}
	}
}

// nextProposals settles the last entry's proposals and takes the next entry's. If it takes none,
// it reports whether patient ones are waiting.
func (r *reign) nextProposals(applied []proposal, overdue bool) (next []proposal, waiting bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.ended() {
		return nil, false
	}
	for _, p := range applied {
		r.settle(p)
	}
	queue := r.proposer.queue
	if len(queue) == 0 || !r.urgent && !overdue {
		return nil, len(queue) > 0
	}
	n := 0
	for bytes := 0; n < len(queue) && bytes < wire.MaxBatchBytes; n++ {
		bytes += queue[n].bytes
	}
	clear(applied)
	r.proposer.queue = append(applied[:0], queue[n:]...)
	r.urgent = n < len(queue)
	r.counters.Entries++
	return queue[:n], false
}

func (r *reign) marshal(proposals []proposal) []byte {
	batch := &wire.Batch{
		Version: wire.BatchVersion, Term: r.term.Number(), UnixMs: time.Now().UnixMilli(), QuotaBytes: r.QuotaBytes,
		Commands: make([]*wire.Command, len(proposals)),
	}
	for i, p := range proposals {
		batch.Commands[i] = p.command
	}
	data, err := batch.MarshalVT()
	if err != nil {
		panic(err) // only a message that changes meanwhile can fail
	}
	return data
}
