package main

import (
	"context"
	"errors"

	"chubby/client"
	"chubby/internal/wire"
)

// This file is for a cell of version 1, in which each node has lists of its own.

func setNodeACL(ctx context.Context, s *client.Session, path string, change client.ACL) error {
	// List first, since the new lists may shut the caller out. A file gives an error, and has no children.
	children, _ := s.Entries(ctx, path)
	err := s.SetACL(ctx, path, change)
	if err == nil && len(children) > 0 {
		notef("what is already in %s keeps its own lists; add -R to change those too", path)
	}
	return err
}

// setTreeACL changes a whole subtree. It goes on past the nodes that it may not change or list, and
// reports each of those.
//
// Others may create nodes meanwhile, so each directory is changed before it is listed. A node from before
// the change is then in the listing, and a later one inherits the new lists.
func setTreeACL(ctx context.Context, s *client.Session, root string, change client.ACL) error {
	var denied []error
	var visit func(path string, isDir bool) error
	visit = func(path string, isDir bool) error {
		children, err := setAndList(ctx, s, path, isDir, change)
		if errors.Is(err, client.ErrPermissionDenied) {
			denied = append(denied, err)
		} else if err != nil {
			return err
		}
		for _, child := range children {
			if err := visit(wire.Join(path, child.Name), child.IsDir); err != nil && !errors.Is(err, client.ErrNotFound) {
				return err
			}
		}
		return nil
	}
	stat, err := s.Stat(ctx, root)
	if err == nil {
		err = visit(root, stat.IsDir)
	}
	return errors.Join(append([]error{err}, denied...)...)
}

// setAndList changes one node and returns its children: those from after the change, or from
// before it if the change shuts the caller out.
func setAndList(ctx context.Context, s *client.Session, path string, isDir bool, change client.ACL) ([]client.Entry, error) {
	if !isDir {
		return nil, s.SetACL(ctx, path, change)
	}
	before, beforeErr := s.Entries(ctx, path)
	if err := s.SetACL(ctx, path, change); err != nil {
		return before, err
	}
	after, err := s.Entries(ctx, path)
	if errors.Is(err, client.ErrPermissionDenied) {
		return before, beforeErr
	}
	return after, err
}
