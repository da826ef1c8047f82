package master

// countdown runs something when all that it waits for is done. It starts out waiting for its maker, who
// calls done after adding the rest, so it cannot run while it is still being put together.
type countdown struct {
	left int
	run  func()
}

func newCountdown(run func()) *countdown { return &countdown{left: 1, run: run} }

// add makes it wait for one more call of done.
func (c *countdown) add() { c.left++ }

func (c *countdown) done() {
	switch c.left--; {
	case c.left == 0:
		c.run()
	case c.left < 0:
		panic("a countdown has run out twice")
	}
}

// signal is something that countdowns wait for.
type signal struct{ waiters []*countdown }

// holdUp makes a countdown wait until the signal fires.
func (s *signal) holdUp(c *countdown) {
	c.add()
	s.waiters = append(s.waiters, c)
}

func (s *signal) fire() {
	waiters := s.waiters
	s.waiters = nil
	for _, c := range waiters {
		c.done()
	}
}
