package main

// #include "call.h"
import "C"

import "time"

// leaseClock is clock.Now through the C library, which needs no system call for it.
func leaseClock() time.Duration { return time.Duration(C.lease_clock_ns()) }
