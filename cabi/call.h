/* How the C half of libchubby (bindings/c/src) calls the Go half. doc.go is the tour. */
#ifndef CHUBBY_CALL_H
#define CHUBBY_CALL_H

#include "verbs.h"

#include <stdlib.h>

/* A handle's bits from here up are the number of the Go runtime that made it. A forked child must
 * tell its parent's handles from its own without entering Go. */
enum { RUNTIME_SHIFT = 56 };

/* Bounds the size that an options struct may state. A newer header may have made the struct larger,
 * but a size above this is garbage from a struct that was never initialised. */
enum { MAX_OPTIONS_BYTES = 1024 };

/* The clock that leases are counted on, or 0 where only Go can read it. */
#ifdef _WIN32
static inline int64_t lease_clock_ns(void) { return 0; }
#else
#include <time.h>
static inline int64_t lease_clock_ns(void) {
    struct timespec now;
    if (clock_gettime(CLOCK_BOOTTIME, &now) != 0)
        return INT64_MAX; /* Go's clock.Unreadable, at which every lease is over */
    return (int64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}
#endif

struct call {
    uint32_t verb;
    uintptr_t handle; /* the one that the call works on */
    int64_t timeout_ms;
    uintptr_t *op; /* where a _start form wants its operation */
    void *args;    /* the other parameters, in the verb's struct from verbs.h */

    /* When Go answers CHUBBY_WOULD_BLOCK to a call that may wait, it keeps the address of woken
     * until it sets that to 1 and wakes the thread, or until VERB_STOP_WAITING. */
    uint32_t may_wait;
    uint32_t woken;
    uint64_t cancel_round; /* the session's at the first try, or 0 before that */

    char *detail; /* why the call failed; from calloc */
};

/* The args of VERB_COUNT_USAGE, with which a test looks for leaks. */
struct usage {
    size_t objects; /* handles, waiting threads and goroutines */
    uint64_t heap_bytes;
};

#endif
