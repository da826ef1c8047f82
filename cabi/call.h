/* The one call by which the C half of libchubby (bindings/c/src) enters the Go half.
 * Go never waits inside it: it answers CHUBBY_WOULD_BLOCK and wakes the caller later. */
#ifndef CHUBBY_CALL_H
#define CHUBBY_CALL_H

#include <chubby.h>
#include <stdlib.h>

/* A handle is a number that is never reused: epoch, serial number, type, from the top bit down.
 * Each Go runtime in a line of forked processes has its own epoch, from 1 up. */
enum { EPOCH_SHIFT = 56, TYPE_BITS = 3 };

enum verb {
    /* These start an operation. */
    VERB_CONNECT,
    VERB_END,
    VERB_EXPIRE,
    VERB_READ,
    VERB_STAT,
    VERB_EXISTS,
    VERB_WRITE,
    VERB_LIST,
    VERB_MKDIR,
    VERB_DELETE,
    VERB_TRANSACTION,
    VERB_ACL,
    VERB_SET_ACL,
    VERB_LOCK,
    VERB_WAIT_INVALID,
    VERB_WAIT_VALID,
    VERB_SET_NOTE,
    VERB_RELEASE,
    VERB_HOLDERS,
    VERB_WAITERS,
    VERB_CHECK,
    VERB_FORCE_RELEASE,
    VERB_CREATE,
    VERB_OPEN,
    VERB_HANDLE_READ,
    VERB_HANDLE_WRITE,
    VERB_HANDLE_LOCK,
    VERB_HANDLE_CLOSE,
    VERB_WATCH,
    VERB_FOLLOW,
    /* These may ask the caller to wait and call again. */
    VERB_CLOSE,
    VERB_OP_WAIT,
    VERB_WATCH_NEXT,
    VERB_DRAIN,
    /* These answer at once. */
    VERB_STOP_WAITING,
    VERB_CANCEL_ALL,
    VERB_STATE,
    VERB_ID,
    VERB_PRINCIPAL,
    VERB_DESCRIPTOR,
    VERB_READ_CACHED,
    VERB_COPY_CACHED,
    VERB_STAT_CACHED,
    VERB_VALID,
    VERB_LOST,
    VERB_TOKEN,
    VERB_SEQUENCER,
    VERB_INSTANCE,
    VERB_WATCH_NOTIFY,
    VERB_WATCH_CLOSE,
    VERB_FOLLOW_GET,
    VERB_FOLLOW_CLOSE,
    VERB_OP_NOTIFY,
    VERB_OP_CANCEL,
    VERB_OP_FREE,
    VERB_OP_TAKE,
    VERB_CENSUS, /* for finding leaks: handles and goroutines in count, live heap bytes in number */
    VERB_COUNT
};

/* What an operation yields, and so which chubby_op_take call collects it. */
enum yield {
    YIELD_NOTHING,
    YIELD_NUMBER,
    YIELD_DATA,
    YIELD_METADATA,
    YIELD_NAMES,
    YIELD_ACL,
    YIELD_REQUESTS,
    YIELD_HOLD,
    YIELD_HANDLE,
    YIELD_WATCHER,
    YIELD_FOLLOWER
};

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
    /* Arguments. */
    uint32_t verb;
    uint32_t flags; /* or the yield to take */
    uintptr_t handle;
    int64_t timeout_ms;
    const char *path;
    const char *sequencer;
    const void *options;
    const void *data; /* bytes, steps or the environment */
    void *buffer;
    size_t length; /* of data, buffer or metadata */
    chubby_metadata *metadata;
    uint64_t argument; /* the epoch, a session's ID or a tag */
    int64_t now_ns;    /* for a cached read: lease_clock_ns() */

    /* Waiting. With CHUBBY_WOULD_BLOCK and may_wait, Go keeps the address of woken until it sets
     * it to 1 and wakes the thread, or until VERB_STOP_WAITING. */
    uint32_t may_wait;
    uint32_t woken;
    uint64_t ticket; /* Go's own, from one try to the next */

    /* Results. */
    uintptr_t made; /* a new handle */
    uint64_t number;
    void *block; /* from calloc */
    size_t count;
    char *detail; /* from calloc, with a failure */
};

#endif
