package workload

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"math/rand/v2"
	"path"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"chubby/client"
)

// ledger is what the clerks of a round have been told.
type ledger struct {
	mu      sync.Mutex
	last    string            // the highest sequential name that has been returned
	entries map[string]string // by value: the file's path, or "" if the outcome is unknown
}

// clerk shares a candidate's Client, and so its expiries. It adds files with sequential names to a queue, and to a
// tally. A file of the tally has the number of those before it. No two clerks write the same file, so only CheckTree
// keeps them from both giving one number. It also makes lock requests that it may cancel.
type clerk struct {
	*candidate
	chance *rand.Rand
	ledger *ledger
}

func (c *clerk) work() {
	for !c.calm.Load() {
		c.within(Between(c.chance, c.Pace, 2*time.Second), Pick(c.chance, c.enqueue, c.count, c.count, c.request))
		time.Sleep(Between(c.chance, 0, 4*c.Pace))
	}
	for (!c.hasLeftTheDesk() || !c.within(5*time.Second, c.audit)) && !c.giveUp(c.name) {
		time.Sleep(c.Pace)
	}
}

func (c *clerk) enqueue(ctx context.Context) error {
	return c.add(ctx, &client.Txn{}, "queue", "")
}

func (c *clerk) count(ctx context.Context) error {
	var txn client.Txn
	files, revision, err := c.files(ctx, "tally")
	if err != nil {
		return err
	}
	txn.CheckTree(c.path("tally"), revision)
	return ignoring(c.add(ctx, &txn, "tally", " "+strconv.Itoa(len(files))), client.ErrConflict)
}

// request asks for a lock that the clerks share, and cancels if it does not come soon.
func (c *clerk) request(ctx context.Context) error {
	request, err := c.RequestLock(ctx, c.path("desk"), client.LockOptions{Note: []byte(c.name)})
	if err != nil {
		return err
	}
	soon, cancel := context.WithTimeout(ctx, Between(c.chance, 0, c.Pace))
	defer cancel()
	hold, err := request.Wait(soon)
	c.require(request.Cancel() == (hold == nil), "Cancel is at odds with Wait, which gave %v", err)
	if hold != nil {
		time.Sleep(Between(c.chance, 0, 2*c.Pace))
		err = hold.Release(ctx)
	}
	return ignoring(ignoring(err, client.ErrLockLost), client.ErrSessionExpired)
}

// hasLeftTheDesk reports whether none of the clerk's requests is left in the cell.
func (c *clerk) hasLeftTheDesk() (left bool) {
	c.within(5*time.Second, func(ctx context.Context) error {
		waiters, waitersErr := c.Waiters(ctx, c.path("desk")) // first, since a waiter may become a holder
		holders, holdersErr := c.Holders(ctx, c.path("desk"))
		err := cmp.Or(waitersErr, holdersErr)
		left = err == nil && !slices.ContainsFunc(append(waiters, holders...), func(r client.Request) bool { return string(r.Note) == c.name })
		return err
	})
	return left
}

// add commits a transaction with one more step, which makes a file with a value of its own and then the suffix.
func (c *clerk) add(ctx context.Context, txn *client.Txn, dir, suffix string) error {
	value, l := c.newValue()+suffix, c.ledger
	l.mu.Lock()
	before := l.last
	l.entries[value] = ""
	l.mu.Unlock()
	txn.Create(c.path(dir+"/n"), []byte(value), client.CreateOptions{Sequential: true})
	_, err := c.Commit(ctx, txn)
	l.mu.Lock()
	defer l.mu.Unlock()
	if paths := txn.Paths(); err == nil {
		made := paths[len(paths)-1]
		c.require(path.Base(made) > before, "the sequential name %s came after %s", made, before)
		l.last, l.entries[value] = max(l.last, path.Base(made)), made
	} else if !errors.Is(err, client.ErrOutcomeUnknown) {
		delete(l.entries, value)
	}
	return err
}

// files returns those of a directory in order of name, and its revision.
func (c *clerk) files(ctx context.Context, dir string) ([]client.Node, uint64, error) {
	tree, err := c.ReadTree(ctx, c.path(dir))
	if err != nil {
		return nil, 0, ignoring(err, client.ErrNotFound)
	}
	return slices.Collect(tree.All())[1:], tree.Revision, nil
}

// audit wants each file that was made to be there once, under the name that was returned, and no other.
func (c *clerk) audit(ctx context.Context) error {
	before := c.ledger.copy()
	queue, _, queueErr := c.files(ctx, "queue")
	tally, _, tallyErr := c.files(ctx, "tally")
	if err := cmp.Or(queueErr, tallyErr); err != nil {
		return err
	}
	after, found := c.ledger.copy(), map[string]string{}
	for _, file := range slices.Concat(queue, tally) {
		value := string(file.Data)
		_, asked := after[value]
		c.require(asked && found[value] == "", "%s has %q, whose call failed or had made a file already", file.Path, value)
		found[value] = file.Path
	}
	for value, made := range before {
		c.require(made == "" || found[value] == made, "%q was given %s, and is at %q", value, made, found[value])
	}
	for i, file := range tally {
		c.require(strings.HasSuffix(string(file.Data), " "+strconv.Itoa(i)), "%s has %q, and %d files before it", file.Path, file.Data, i)
	}
	return nil
}

func (l *ledger) copy() map[string]string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return maps.Clone(l.entries)
}
