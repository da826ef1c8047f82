package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"chubby/client"
	"chubby/internal/wire"
)

// The keys under which a lock's command has succeeded are in a file beside the lock:
// a heading, and then one key a line, oldest first.
const (
	onceSuffix  = ".once"
	onceHeading = "# chubby lock --once, format 1"
	maxOnceKeys = 1000 // older ones are forgotten
)

type onceRecord []string

func validateOnce(path, key string) error {
	if strings.TrimSpace(key) == "" || len(key) > wire.MaxNameBytes || strings.ContainsFunc(key, unicode.IsControl) {
		return usagef("--once needs a key of 1 to %d bytes with no control characters, such as today's date", wire.MaxNameBytes)
	}
	_, err := wire.CleanPath(path + onceSuffix)
	return err.Err()
}

func readOnce(ctx context.Context, s *client.Session, path string) (onceRecord, error) {
	data, _, err := s.Read(ctx, path+onceSuffix)
	if errors.Is(err, client.ErrNotFound) {
		return nil, nil
	} else if err != nil {
		return nil, fmt.Errorf("cannot read the record of --once: %w", err)
	}
	lines := strings.FieldsFunc(string(data), unicode.IsControl)
	if len(lines) == 0 || lines[0] != onceHeading {
		return nil, usagef("%s is not a record of --once, or is from a newer version; move it, upgrade, or lock another path", path+onceSuffix)
	}
	return lines[1:], nil
}

func (r onceRecord) has(key string) bool { return slices.Contains(r, key) }

// reserve stores the record as it is, padded with empty lines to the size that it will have with one more key.
//
// At the quota, or on a path that is too deep, add would fail only after the command had run, and so every host
// would run it. This fails before. A write that does not grow the file works even at the quota.
func (r onceRecord) reserve(ctx context.Context, s *client.Session, hold *client.Hold, key string) error {
	err := writeOnce(ctx, s, hold, r.text()+strings.Repeat("\n", len(key)+1))
	if errors.Is(err, client.ErrStaleSequencer) {
		return client.ErrLockLost
	} else if err != nil {
		return fmt.Errorf("the command was not started, since --once could not record it: %w", err)
	}
	return nil
}

// add stores the record with one more key, provided that the hold still stands.
func (r onceRecord) add(s *client.Session, hold *client.Hold, key string) error {
	kept := r[max(0, len(r)+1-maxOnceKeys):]
	return writeOnce(context.Background(), s, hold, kept.text()+key+"\n")
}

func (r onceRecord) text() string {
	return strings.Join(slices.Concat([]string{onceHeading}, r, []string{""}), "\n")
}

func writeOnce(ctx context.Context, s *client.Session, hold *client.Hold, text string) error {
	_, err := s.Write(ctx, hold.Path()+onceSuffix, []byte(text), client.WriteOptions{Sequencer: hold.Sequencer()})
	return err
}
