package main

/*
#include <stdint.h>
#include <time.h>

static int64_t boot_ns(void) {
	struct timespec now;
	clock_gettime(CLOCK_BOOTTIME, &now);
	return (int64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}
*/
import "C"

import "time"

// leaseClock is clock.Now through the C library, which needs no system call for it.
func leaseClock() time.Duration { return time.Duration(C.boot_ns()) }
