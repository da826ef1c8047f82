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

// add stores the record with one more key, provided that the hold still stands.
func (r onceRecord) add(s *client.Session, hold *client.Hold, key string) error {
	kept := r[max(0, len(r)+1-maxOnceKeys):]
	text := strings.Join(slices.Concat([]string{onceHeading}, kept, []string{key, ""}), "\n")
	_, err := s.Write(context.Background(), hold.Path()+onceSuffix, []byte(text), client.WriteOptions{Sequencer: hold.Sequencer()})
	return err
}
