//go:build !released

package driver

import "maps"

func init() { maps.Copy(calls, unreleasedCalls) }

// unreleasedCalls are those that the released client lacks, written as in calls.go. The helpers that
// only they use belong in this file too.
var unreleasedCalls = map[string]func(*call) error{}
