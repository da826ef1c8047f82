// Package enlist keeps a server listed in the cell for as long as it passes its check.
package enlist

import (
	"context"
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
			report("waiting", l.Path+" may not be listed: the cell is out of reach, or another has taken the name")
		}
		if !wait.Sleep(ctx, pause) {
			return nil
		}
	}
}

func (l Listing) register(ctx context.Context, cell *client.Client) (*client.Registration, error) {
	ctx, cancel := context.WithTimeout(ctx, max(cellTimeout, l.Every))
	defer cancel()
	return cell.Register(ctx, l.Path, l.Value)
}
