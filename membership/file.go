package membership

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"time"

	"chubby/internal/fsutil"
	"chubby/internal/wait"
)

const (
	fileVersion = 1
	savePause   = 200 * time.Millisecond // lets one write cover a burst of changes
	// lastSaveTimeout keeps a hung disk from holding up a member that is stopping. The book holds only hints.
	lastSaveTimeout = time.Second
)

type file struct {
	Version int      `json:"version"`
	Members []Member `json:"members"`
}

// load treats a damaged file as empty: it holds only hints, and any one member restores them.
func load(path string, log *slog.Logger) ([]Member, error) {
	text, err := os.ReadFile(path)
	if errors.Is(err, os.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	var f file
	err = json.Unmarshal(bytes.TrimPrefix(text, []byte("\uFEFF")), &f)
	if f.Version > fileVersion {
		return nil, fmt.Errorf("%s has format %d, and this Chubby reads up to %d; upgrade it", path, f.Version, fileVersion)
	}
	if err != nil {
		log.Warn("ignoring the damaged list of members' addresses", "file", path, "error", err)
		return nil, nil
	}
	return f.Members, nil
}

// keepSaved writes the book after each change to it, and once more when ctx ends.
func (g *Gossip) keepSaved(ctx context.Context) {
	defer close(g.saved)
	var saved []byte
	for {
		last, changed, replicasChanged := ctx.Err() != nil, g.Changed(), g.ReplicasChanged()
		text, _ := json.MarshalIndent(file{fileVersion, g.Members()}, "", "  ") // plain strings cannot fail
		if !bytes.Equal(text, saved) {
			if err := fsutil.WriteFile(g.config.File, text); err != nil {
				g.log.Warn("cannot save the members' addresses", "error", err)
			} else {
				saved = text
			}
		}
		if last {
			return
		}
		select {
		case <-changed:
		case <-ctx.Done():
		}
		wait.SleepOrWake(ctx, 20*(g.Stretch(savePause)-savePause), replicasChanged) // news of agents can wait
		wait.Sleep(ctx, savePause)
	}
}
