//go:build !released

package driver

import "maps"

func init() { maps.Copy(calls, unreleasedCalls) }

// unreleasedCalls are those that the released client lacks, written as in calls.go. Helpers that name
// a new type or method of the client belong in this file too.
var unreleasedCalls = map[string]func(*call) error{}
