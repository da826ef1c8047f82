package master

// countdown runs something when all that it waits for is done. It starts out waiting for its
// maker, who calls done after adding the rest.
type countdown struct {
	left int
	run  func()
}

func newCountdown(run func()) *countdown { return &countdown{left: 1, run: run} }

func (c *countdown) done() {
	if c.left--; c.left == 0 {
		c.run()
	}
}

// event is something that countdowns wait for.
type event struct{ waiters []*countdown }

func (e *event) holdUp(c *countdown) {
	c.left++
	e.waiters = append(e.waiters, c)
}

func (e *event) fire() {
	waiters := e.waiters
	e.waiters = nil
	for _, c := range waiters {
		c.done()
	}
}
