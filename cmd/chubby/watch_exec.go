package main

import (
	"bytes"
	"context"
	"encoding/json"
	"os"
	"unicode/utf8"

	"chubby/client"
	"chubby/internal/proctree"
	"chubby/internal/shape"
	"chubby/internal/wait"
	"chubby/internal/wire"
)

// stateResult is what `watch --exec` gives its line.
type stateResult struct {
	Path        string            `json:"path"`
	Exists      bool              `json:"exists"`
	Files       map[string]string `json:"files"`
	FilesBase64 map[string][]byte `json:"files_base64,omitempty"` // for contents that are not UTF-8
	Directories []string          `json:"directories"`
	Holders     []shape.Request   `json:"holders"`
}

// watchExec is one `chubby watch --exec`.
type watchExec struct {
	path      string
	recursive bool
	limit     uint
	hook      proctree.Hook
}

// run runs the line for each state that differs from the last. With a limit, its error is that of the last run.
func (w watchExec) run(ctx context.Context, c *client.Client) error {
	tree, err := onceReachable(ctx, func() (*client.TreeFollower, error) { return c.FollowTree(ctx, w.path) })
	if err != nil {
		return err
	}
	lock, err := onceReachable(ctx, func() (*client.LockFollower, error) { return c.FollowLock(ctx, w.path) })
	if err != nil {
		return err
	}
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	changed := make(chan struct{}, 1)
	go func() { stop(wakeAtEach(ctx, tree.Next, changed)) }()
	go func() { stop(wakeAtEach(ctx, lock.Next, changed)) }()
	go tellOfOutages(ctx, w.path, tree.Stale, newTextJournal().report)
	w.hook.Stdout = os.Stdout
	for runs := uint(0); ; {
		if state := w.state(tree.Get(), lock.Get()); !bytes.Equal(state, w.hook.Input) {
			w.hook.Input = state
			err := w.hook.Run(ctx)
			if runs++; runs == w.limit {
				return err
			} else if err != nil && ctx.Err() == nil {
				notef("%v", err)
			}
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

func wakeAtEach[T any](ctx context.Context, next func(context.Context) (T, error), changed chan<- struct{}) error {
	for {
		if _, err := next(ctx); err != nil {
			return err
		}
		wait.Wake(changed)
	}
}

func (w watchExec) state(tree client.FollowedTree, lock client.FollowedLock) []byte {
	state := stateResult{Path: w.path, Files: map[string]string{}, FilesBase64: map[string][]byte{}, Directories: []string{}, Holders: shape.List(lock.Holders, shape.RequestOf)}
	for node := range tree.All() {
		state.Exists = true
		switch path, data := node.Path, node.Data; {
		case !w.recursive && path != w.path && wire.Parent(path) != w.path:
		case node.Stat.IsDir:
			state.Directories = append(state.Directories, path)
		case utf8.Valid(data):
			state.Files[path] = string(data)
		default:
			state.Files[path], state.FilesBase64[path] = string(data), data
		}
	}
	line, _ := json.Marshal(state) // which sorts the maps, so that equal states give equal bytes
	return append(line, '\n')
}
