// Package enlist keeps a server listed in the cell for as long as it passes its check.
package enlist

import (
	"context"
	"errors"
	"fmt"
	"time"

	"chubby/client"
	"chubby/internal/proctree"
	"chubby/internal/wait"
)

const (
	// firstPause follows the first check. A server takes a moment to start, so the pauses double from here up to Every.
	firstPause = 50 * time.Millisecond
	// cellTimeout bounds the wait for a listing, after which the check is due again, and for an unlisting, which
	// then goes on in the background.
	cellTimeout = 2 * time.Second
)

// Listing is an ephemeral file that stands for a server.
type Listing struct {
	Path  string
	Value []byte
	Check proctree.Hook
	Every time.Duration
	// Persist goes on after errors that only an operator can mend, such as a lack of permission.
	Persist bool
	// Report tells of an event. It must not block.
	Report func(kind, message string)
}

// Keep returns when the context has ended and the file is gone, or the cell has had time to say so.
func (l Listing) Keep(ctx context.Context, cell *client.Client) error {
	var file *client.Registration
	var last string
	report := func(kind, message string) {
		if message != last {
			l.Report(kind, message)
		}
		last = message
	}
	unlist := func() {
		if file != nil {
			leaving, cancel := context.WithTimeout(context.Background(), cellTimeout)
			defer cancel()
			_, file = file.Close(leaving), nil // which cannot fail
		}
	}
	defer unlist()
	for pause := min(firstPause, l.Every); ; pause = min(2*pause, l.Every) {
		unfit := l.Check.Run(ctx)
		var err error
		if unfit == nil && file == nil {
			file, err = l.register(ctx, cell)
		}
		switch {
		case ctx.Err() != nil:
		case unfit != nil:
			unlist()
			report("unlisted", fmt.Sprintf("%s is not listed: %v", l.Path, unfit))
		case err != nil && !l.Persist && !client.IsTransient(err):
			return err
		case err != nil:
			report("error", fmt.Sprintf("cannot list %s, and will try again: %v", l.Path, err))
		case file.Listed():
			report("listed", l.Path+" is listed")
		default:
			if why := l.whyNotListed(ctx, cell); ctx.Err() == nil {
				report("waiting", why)
			}
		}
		if !wait.Sleep(ctx, pause) {
			return nil
		}
	}
}

func (l Listing) register(ctx context.Context, cell *client.Client) (*client.Registration, error) {
	ctx, cancel := context.WithTimeout(ctx, max(cellTimeout, l.Every))
	defer cancel()
	other, err := l.otherOwner(ctx, cell)
	if client.IsTransient(err) {
		return nil, err
	}
	file, err := cell.Register(ctx, l.Path, l.Value)
	if err == nil && other != "" {
		l.Report("replaced", fmt.Sprintf("took %s over from %s; if that server still runs, give each a name of its own", l.Path, other))
	}
	return file, err
}

func (l Listing) whyNotListed(ctx context.Context, cell *client.Client) string {
	ctx, cancel := context.WithTimeout(ctx, cellTimeout)
	defer cancel()
	switch other, err := l.otherOwner(ctx, cell); {
	case other != "":
		return fmt.Sprintf("%s was taken over by %s; this server is listed again when that file goes", l.Path, other)
	case errors.Is(err, errPermanent), errors.Is(err, client.ErrPermissionDenied):
		return fmt.Sprintf("%s is not listed: %v", l.Path, err)
	case err != nil:
		return l.Path + " may not be listed: the cell is out of reach"
	}
	return l.Path + " is not listed, and is being put back"
}

var errPermanent = errors.New("a node that is not an ephemeral file has taken its place")

// otherOwner names the session whose ephemeral file is at the path. It gives "" if there is none, or it is this one.
func (l Listing) otherOwner(ctx context.Context, cell *client.Client) (string, error) {
	s, err := cell.Session(ctx)
	if err != nil {
		return "", err
	}
	switch stat, err := s.Stat(ctx, l.Path); {
	case errors.Is(err, client.ErrNotFound):
		return "", nil
	case err != nil:
		return "", err
	case !stat.Ephemeral:
		return "", errPermanent
	case stat.Owner == s.ID():
		return "", nil
	case stat.ModifiedBy == "": // before cell version 2
		return "another session", nil
	default:
		return fmt.Sprintf("session %d of %s", stat.Owner, stat.ModifiedBy), nil
	}
}
