//go:build cgo

package main

import "chubby/internal/clock"

var leaseClock = clock.Now
