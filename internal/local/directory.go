package local

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"
)

const (
	lookUpTimeout = 5 * time.Second
	// answerKept is short because a user's number can pass to another. systemd gives that of a service which
	// has stopped to the next one that starts.
	answerKept  = 5 * time.Second
	maxLookUps  = 8
	maxAccounts = 1 << 16
)

// ErrDirectory says that the host's directory of users and groups, such as LDAP, gives no answer now.
var ErrDirectory = errors.New("the host's user directory does not answer")

// Name returns the name that access lists know the peer by, with any @ turned into %. An account
// that the directory does not have is known by its number.
//
// When the directory is slow, Name fails: a guess could give one user another's rights. A session that
// is resumed is different, since the master refuses any name but the one that it was opened under.
// It gets the last known name at once, so that a fail-over does not wait for the directory.
func (p Peer) Name(ctx context.Context, resuming bool) (string, error) {
	if !p.Unnamed {
		return p.User, nil
	}
	return users.nameOf(ctx, p.User, resuming)
}

var users = newDirectory(lookUpUser)

// directory bounds and remembers the look-ups of accounts' names.
type directory struct {
	lookUp func(ctx context.Context, number string) (name string, err error) // "" for no such account
	turns  chan struct{}                                                     // one element for each look-up that is running

	mu       sync.Mutex // guards the map and its accounts
	accounts map[string]*account
}

type account struct {
	name     string    // empty if it has never had one
	answered time.Time // zero until the first good answer
	pending  *pendingLookUp
}

// pendingLookUp is one look-up, which all who need it share.
type pendingLookUp struct {
	done chan struct{}
	err  error // set before done is closed
}

func newDirectory(lookUp func(context.Context, string) (string, error)) *directory {
	return &directory{lookUp: lookUp, turns: make(chan struct{}, maxLookUps), accounts: map[string]*account{}}
}

func (d *directory) nameOf(ctx context.Context, number string, anyAge bool) (string, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	a := d.accountLocked(number)
	if usable := time.Since(a.answered) < answerKept || anyAge && a.name != ""; !usable {
		if a.pending == nil {
			a.pending = &pendingLookUp{done: make(chan struct{})}
			go d.ask(number, a)
		}
		q := a.pending
		d.mu.Unlock()
		err := q.await(ctx)
		d.mu.Lock()
		if err != nil {
			return "", fmt.Errorf("cannot find the name of user %s: %w", number, err)
		}
	}
	if a.name == "" {
		return number, nil
	}
	return plainUser(a.name), nil
}

func (d *directory) accountLocked(number string) *account {
	if d.accounts[number] == nil {
		for other := range d.accounts {
			if len(d.accounts) < maxAccounts {
				break
			}
			delete(d.accounts, other)
		}
		d.accounts[number] = &account{}
	}
	return d.accounts[number]
}

// await has a time limit of its own, since not every look-up can be interrupted.
func (q *pendingLookUp) await(ctx context.Context) error {
	select {
	case <-q.done:
		return q.err
	case <-time.After(lookUpTimeout):
		return ErrDirectory
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (d *directory) ask(number string, a *account) {
	ctx, cancel := context.WithTimeout(context.Background(), lookUpTimeout)
	defer cancel()
	name, err := "", ErrDirectory
	select {
	case d.turns <- struct{}{}:
		name, err = d.lookUp(ctx, number)
		<-d.turns
	case <-ctx.Done():
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	// The system also says that a user does not exist when the directory's server is down. A user who had a
	// name must not turn into a number then, which would be another principal.
	if err == nil && name == "" && a.name != "" {
		err = fmt.Errorf("%w, or no longer has %q", ErrDirectory, a.name)
	}
	if err == nil {
		a.name, a.answered = name, time.Now()
	}
	a.pending.err = err
	close(a.pending.done)
	a.pending = nil
}
