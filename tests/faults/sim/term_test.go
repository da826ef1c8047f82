package sim

import (
	"slices"
	"time"

	"chubby/daemon/consensus"
	"chubby/internal/wire"
)

// term stands between a node and its server. Virtual time cannot stop a thread, so this does what
// a stopped one would: it brings late news of the term's end, or hands Raft a proposal too late.
type term struct {
	*consensus.Term
	process *process
	done    chan struct{}
}

func newTerm(p *process, real *consensus.Term) *term {
	return &term{real, p, p.onceAwake(real.Done())}
}

// onceAwake returns a channel that is closed after another, but not while the process dozes.
func (p *process) onceAwake(news <-chan struct{}) chan struct{} {
	heard := make(chan struct{})
	go func() {
		defer close(heard)
		select {
		case <-news:
		case <-p.ctx.Done():
		}
		for awake := range p.dozing.Range {
			select {
			case <-awake.(chan struct{}):
			case <-p.ctx.Done():
			}
		}
	}()
	return heard
}

// doze keeps the server and its relay from hearing that it has been deposed.
func (p *process) doze() (wake func()) {
	awake := make(chan struct{})
	p.dozing.Store(awake, true)
	return func() {
		p.dozing.Delete(awake)
		close(awake)
	}
}

func (t *term) Done() <-chan struct{} { return t.done }
func (t *term) Confirm() error        { return t.late(t.Term.Confirm()) }

func (t *term) Submit(data []byte) (consensus.Proposal, error) {
	c := t.process.cell
	if trap := c.trap.Load(); trap != nil && trap.wants(data) && c.trap.CompareAndSwap(trap, nil) && t.straggle(trap, data) {
		return consensus.Proposal{}, t.late(consensus.ErrNotLeader)
	}
	submitted, err := t.Term.Submit(data)
	return submitted, t.late(err)
}

func (t *term) late(err error) error {
	if err != nil {
		<-t.done
	}
	return err
}

// trap catches one proposal on its way to Raft.
type trap struct {
	expiry bool // only one that ends a session
	sprung func()
	delay  time.Duration
}

func (t *trap) wants(data []byte) bool {
	batch, err := wire.ParseBatch(data)
	return err == nil && (!t.expiry || slices.ContainsFunc(batch.Commands, func(c *wire.Command) bool { return c.GetEndSession() != nil }))
}

// straggle deposes the master, and logs its proposal in a later term. It reports whether it could.
func (t *term) straggle(trap *trap, data []byte) bool {
	c := t.process.cell
	trap.sprung()
	heal := c.network.Separate([]string{t.process.name}, c.memberNames)
	defer heal()
	select {
	case <-t.Term.Done():
	case <-time.After(4 * c.failoverTimeout): // a lone voter cannot be deposed
		return false
	}
	time.AfterFunc(trap.delay, func() {
		if p := c.master(); p != nil {
			_ = p.term.Load().Propose(data) // it may as well be lost
		}
	})
	return true
}
