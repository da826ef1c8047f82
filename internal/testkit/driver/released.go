//go:build released

package driver

import "chubby/client"

// These stand in for their namesakes in unreleased.go.

type conn = *client.Session

func (*call) putDetails(client.Stat) {}
