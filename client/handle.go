package client

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"

	"chubby/internal/wire"
)

// Handle is bound to one instance of a node. Once that has been deleted or replaced, the
// handle's calls give ErrNotFound, whatever has come to the same path.
type Handle struct {
	session  *Session
	path     string
	instance uint64
	owner    bool // of an ephemeral file
	closed   atomic.Bool
}

// CreateOptions say what kind of file to create.
type CreateOptions struct {
	Ephemeral bool // the file goes with its handle, and only this session may write it
	Replace   bool // a file that is there gives way to a new instance
	// Sequential adds 19 digits to the path, so that the file's name sorts after those of all that were made with
	// the same path before. The numbers have gaps. The path may end in a slash.
	Sequential bool
}

// Create makes a file and its parents.
func (s *Session) Create(ctx context.Context, path string, data []byte, o CreateOptions) (*Handle, error) {
	t := Txn{steps: []*wire.Step{createStep(path, data, o)}}
	stats, err := s.Commit(ctx, &t)
	if err != nil {
		return nil, err
	}
	return &Handle{session: s, path: t.Paths()[0], instance: stats[0].Instance, owner: o.Ephemeral}, nil
}

func createStep(path string, data []byte, o CreateOptions) *wire.Step {
	step := &wire.Step{Kind: wire.Step_CREATE, Path: path, Data: data, Ephemeral: o.Ephemeral, Replace: o.Replace}
	if cut := strings.LastIndexByte(path, '/') + 1; o.Sequential && cut > 0 { // without a slash, the path is refused anyway
		step.Path, step.Sequence = path[:cut], new(path[cut:])
	}
	return step
}

// Open returns a handle to the node that is at path now.
func (s *Session) Open(ctx context.Context, path string) (*Handle, error) {
	stat, err := s.Stat(ctx, path)
	if err != nil {
		return nil, err
	}
	path, _ = wire.CleanPath(path) // Stat has checked it
	return &Handle{session: s, path: path, instance: stat.Instance}, nil
}

// Path returns the node's path.
func (h *Handle) Path() string { return h.path }

// Instance returns the instance that the handle is bound to.
func (h *Handle) Instance() uint64 { return h.instance }

func (h *Handle) check() error {
	if h.closed.Load() {
		return wire.Errorf(wire.Code_CLOSED, "the handle to %q is closed", h.path)
	}
	return nil
}

// Read is Session.Read for this instance.
func (h *Handle) Read(ctx context.Context) ([]byte, Stat, error) {
	if err := h.check(); err != nil {
		return nil, Stat{}, err
	}
	data, stat, err := h.session.Read(ctx, h.path)
	if errors.Is(err, ErrNotFound) || err == nil && stat.Instance != h.instance {
		return nil, Stat{}, wire.Errorf(wire.Code_NOT_FOUND, "%q was deleted or replaced after it was opened; open it again", h.path)
	}
	return data, stat, err
}

// Write is Session.Write for this instance.
func (h *Handle) Write(ctx context.Context, data []byte, o WriteOptions) (Stat, error) {
	if err := h.check(); err != nil {
		return Stat{}, err
	}
	step := &wire.Step{Kind: wire.Step_WRITE, Path: h.path, Data: data, Instance: h.instance, IfGeneration: o.IfGeneration}
	return h.session.edit(ctx, step, o.Sequencer)
}

// Lock is Session.Lock, provided that the instance is still there when the request arrives.
func (h *Handle) Lock(ctx context.Context, o LockOptions) (*Hold, error) {
	if err := h.check(); err != nil {
		return nil, err
	}
	return h.session.lock(ctx, h.path, h.instance, o)
}

// Close deletes the ephemeral file that the handle created, if that instance is still there.
// If the cell has not answered when the context ends, that goes on in the background.
// Holds taken through the handle stay.
func (h *Handle) Close(ctx context.Context) error {
	if h.closed.Swap(true) || !h.owner {
		return nil
	}
	edit := &wire.Edit{Steps: []*wire.Step{{Kind: wire.Step_CLOSE, Path: h.path, Instance: h.instance}}}
	c := &call{command: &wire.Command{Op: &wire.Command_Edit{Edit: edit}}, release: true, task: h.session.taskOf(ctx)}
	h.session.mu.Lock()
	h.session.calls.start(c)
	h.session.mu.Unlock()
	h.session.awaitRelease(ctx, c)
	return nil
}
