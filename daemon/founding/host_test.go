package founding

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
)

// world is hosts whose every question, answer and write to disk is a step of its own, taken in a seeded order.
// So any host may be slow, for any time, at any point.
type world struct {
	t        *testing.T
	seed     uint64
	random   *rand.Rand
	machines []*machine
	cut      map[[2]int]bool
	numbers  int
	founded  int
}

type machine struct {
	name string
	cell int   // whose member its folder holds; 0 for none
	up   bool  // its process runs
	host *Host // while it is up, and has no member

	answers  []Answer // to this round's questions
	unasked  []int
	decision Decision // that it is carrying out
	admitted int      // the cell whose admission is on its way
}

func newWorld(t *testing.T, seed uint64) *world {
	w := &world{t: t, seed: seed, random: rand.New(rand.NewPCG(seed, 0)), cut: map[[2]int]bool{}}
	for range []int{1, 2, 3, 3, 3, 5}[seed%6] {
		w.machines = append(w.machines, &machine{name: w.newName()})
	}
	return w
}

// newName is random, as a container's is, so that a wipe can change which host is the lowest.
func (w *world) newName() string { return fmt.Sprint(w.random.Uint32(), "-", w.newTurn()) }

func (w *world) newTurn() string { w.numbers++; return fmt.Sprint(w.numbers) }

func (w *world) start(m *machine) {
	if *m = (machine{name: m.name, cell: m.cell, up: true}); m.cell == 0 {
		m.host = NewHost(Config{Name: m.name, Expect: len(w.machines), NewTurn: w.newTurn})
	}
}

func (w *world) fault() {
	i, j := w.random.IntN(len(w.machines)), w.random.IntN(len(w.machines))
	switch m := w.machines[i]; w.random.IntN(10) {
	case 0:
		*m = machine{name: m.name, cell: m.cell}
	case 1:
		w.cut[[2]int{i, j}] = true
	case 2, 3:
		clear(w.cut)
	case 4, 5:
		w.start(m)
	case 6, 7:
		m.name = w.newName()
		fallthrough
	default:
		m.cell = 0
		w.start(m)
	}
}

func (w *world) ask(from, to int) Answer {
	answer := Answer{Standing: Unknown}
	switch m := w.machines[to]; {
	case !m.up || w.cut[[2]int{from, to}]:
	case m.cell != 0:
		answer.Standing = Member
	default:
		answer = m.host.Answer()
	}
	answer.Address = fmt.Sprint(to)
	return answer
}

func (w *world) step(i int) {
	switch m := w.machines[i]; {
	case m.host == nil:
	case m.admitted != 0:
		w.install(m, m.admitted)
	case m.decision.Action == Found:
		w.founded++
		w.install(m, w.founded)
	case m.decision.Action == Join:
		to := int(m.decision.Members[0][0] - '0')
		if w.ask(i, to).Standing == Member {
			m.admitted = w.machines[to].cell
		} else {
			m.host.Rest()
		}
		m.decision = Decision{}
	case len(m.unasked) > 0:
		m.answers, m.unasked = append(m.answers, w.ask(i, m.unasked[0])), m.unasked[1:]
	case m.answers != nil:
		m.decision, m.answers = m.host.Decide(m.answers), nil
	default:
		m.unasked = w.random.Perm(len(w.machines))
	}
}

func (w *world) install(m *machine, cell int) {
	for _, other := range w.machines {
		if other.cell != 0 && other.cell != cell {
			w.t.Fatalf("seed %d: %s has a member of cell %d, and %s one of cell %d", w.seed, m.name, cell, other.name, other.cell)
		}
	}
	m.cell = cell
	w.start(m)
}

// run lets one host after another take a few steps, while the rest stand still.
func (w *world) run(turns int, faults bool) {
	for range turns {
		if faults && w.random.IntN(4) == 0 {
			w.fault()
		}
		i := w.random.IntN(len(w.machines))
		for range 1 + w.random.IntN(4*len(w.machines)) {
			w.step(i)
		}
	}
}

func TestNoOrderOfStartsWipesAndPartitionsFoundsASecondCell(t *testing.T) {
	const seeds = 2000
	founded := 0
	for seed := range uint64(seeds) {
		w := newWorld(t, seed)
		w.run(1000, true)
		founded += w.founded

		clear(w.cut)
		for _, m := range w.machines {
			if !m.up {
				w.start(m)
			}
		}
		w.run(500, false)
		for _, m := range w.machines {
			if m.cell == 0 {
				t.Fatalf("seed %d: %s is in no cell, although the faults have ended", seed, m.name)
			}
		}
	}
	if founded < 2*seeds {
		t.Errorf("only %d cells were founded among the faults, which tries too little", founded)
	}
}

// The seeded orders seldom come upon this one: a cell lives and moves between two answers of one round.
func TestDataThatMovesBehindTheQuestionsIsNoticed(t *testing.T) {
	w := newWorld(t, 2)
	slow, second, third := w.machines[0], w.machines[1], w.machines[2]
	slow.name, second.name, third.name = "birch", "cedar", "dogwood"
	for _, m := range w.machines {
		w.start(m)
	}
	first := []Answer{w.ask(0, 0), w.ask(0, 1), w.ask(0, 2)}
	third.name = "ash"
	w.start(third)
	for third.cell == 0 {
		w.step(2)
	}
	if got := slow.host.Decide(first); got.Action != AskAgain {
		t.Fatalf("got %+v", got)
	}
	again := []Answer{w.ask(0, 0), w.ask(0, 1)}
	for second.cell == 0 {
		w.step(1)
	}
	third.name, third.cell = "dogwood", 0
	w.start(third)
	if got := slow.host.Decide(append(again, w.ask(0, 2))); got.Action != Wait {
		t.Errorf("got %+v, although cedar has data", got)
	}
}

func TestHostSaysWhatItWaitsFor(t *testing.T) {
	idle := func(name string) Answer { return Answer{Standing: Idle, Name: name, Turn: name} }
	self := Answer{Standing: Idle, Name: "birch", Turn: "own"}
	for want, answers := range map[string][]Answer{
		`cedar:7470 (it does not answer)`: {self, idle("dogwood"), {Standing: Unknown, Seed: "cedar:7470", Trouble: "it does not answer"}},
		`cedar (it has the data`:          {self, idle("dogwood"), {Standing: Saved, Seed: "cedar"}},
		`the seeds lead to 2`:             {self, idle("cedar"), idle("cedar")},
		`the seeds lead to 4`:             {self, idle("cedar"), idle("dogwood"), idle("elm")},
		`this host is not among them`:     {idle("cedar"), idle("dogwood"), idle("elm")},
		`different names`:                 {self, idle("birch"), idle("cedar")},
		`"ash" to found the cell`:         {self, idle("ash"), idle("cedar")},
	} {
		h := NewHost(Config{Name: "birch", Expect: 3, NewTurn: func() string { return "own" }})
		if got := h.Decide(answers); got.Action != Wait || !strings.Contains(got.Reason, want) {
			t.Errorf("got %+v, want to wait for %s", got, want)
		}
	}
}
