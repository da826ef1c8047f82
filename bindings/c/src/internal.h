/* Shared by the C half of libchubby. cabi/doc.go is the tour of both halves. */
#ifndef CHUBBY_INTERNAL_H
#define CHUBBY_INTERNAL_H

#include "call.h"

/* ---- enter.c ---- */

/* Records the detail of a failure, printf-style, and returns its status. */
chubby_status fail(chubby_status status, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* Checks a call's handle and timeout, and runs it in Go. */
chubby_status enter(struct call *call);

/* Runs a call in Go with no checks. runtime_start must have succeeded. */
chubby_status enter_unchecked(struct call *call);

/* enter, repeated each time Go wakes the thread, until the call no longer gives CHUBBY_WOULD_BLOCK
 * or its timeout is up. */
chubby_status enter_and_wait(struct call *call);

/* Whether closing the handle does nothing: it is NULL, or a parent process's. */
int nothing_to_close(const void *handle);

/* Whether the handle was made by a parent process's Go runtime. */
int inherited(uintptr_t handle);

/* Waits until an operation is done, and returns it. */
chubby_op *await_op(chubby_op *op);

/* Returns from the function if a required result is NULL. */
#define REQUIRE(result)                                                                            \
    do {                                                                                           \
        if ((result) == NULL)                                                                      \
            return fail(CHUBBY_INVALID_ARGUMENT, "%s: %s is NULL", __func__, #result);             \
    } while (0)

/* Gives a result, unless it is NULL, the value that it keeps if the call goes no further. */
#define PRESET(result, value)                                                                      \
    do {                                                                                           \
        if ((result) != NULL)                                                                      \
            *(result) = (value);                                                                   \
    } while (0)

/* Declares op and runs a _start form that sets it. Returns from the function if that fails. */
#define START(started)                                                                             \
    chubby_op *op;                                                                                 \
    const chubby_status start_status = (started);                                                  \
    if (start_status != CHUBBY_OK)                                                                 \
    return start_status

/* ---- clients.c ---- */

/* Set in a client's handle, whose runtime number is 0. No address in a program has this bit. */
#define CLIENT_BIT ((uintptr_t)1 << (RUNTIME_SHIFT - 1))

static inline int is_client(uintptr_t handle) { return handle >> (RUNTIME_SHIFT - 1) == 1; }

/* Replaces a client's handle with that of its Go half in this process, which it makes if need be. */
chubby_status resolve_client(uintptr_t *handle);

/* ---- calls.c: the ways into Go for hand-written C. Each has a row in cabi/calls.go. ---- */

chubby_status go_connect(const chubby_connect_options *options, char *const *environment,
                         unsigned runtime, int64_t timeout_ms, chubby_session **session,
                         chubby_op **op);
chubby_status go_new_client(const chubby_connect_options *options, char *const *environment,
                            unsigned runtime, chubby_session **session);
chubby_status go_close(chubby_session *session);
chubby_status go_queue_open(unsigned runtime, chubby_queue **queue, chubby_descriptor *descriptor);
chubby_status go_drain(chubby_session *session, int64_t timeout_ms, chubby_notice *notices,
                       size_t capacity, size_t *count);

/* A file that fits goes into buffer, and *data is then NULL. The timeout is only checked. */
chubby_status go_read_cached(chubby_session *session, const char *path, int64_t now_ns,
                             void *buffer, size_t capacity, int64_t timeout_ms, char **data,
                             size_t *length, chubby_metadata *metadata);

/* A file that does not fit gives only its metadata. */
chubby_status go_copy_cached(chubby_session *session, const char *path, int64_t now_ns,
                             void *buffer, size_t capacity, chubby_metadata *metadata);

chubby_status go_hold_valid(chubby_hold *hold, int *valid);
chubby_status go_hold_lost(chubby_hold *hold, int *lost);
chubby_status go_watch_next(chubby_watcher *watcher, int64_t timeout_ms, chubby_event **event);

/* ---- start_linux.c ---- */

typedef chubby_status (*entry_point)(struct call *);

/* Starts the Go runtime of this copy of the library, unless it runs, and gives the way into it. */
chubby_status start_go(entry_point *entry);

/* start_go for a forked child, which finds it with dlsym in its private copy of the library.
 * Gives NULL if that copy is of another version. */
entry_point chubby_private_runtime(const char *version);

/* ---- linux.c, windows.c ---- */

/* Makes sure that this process has a Go runtime. */
chubby_status runtime_start(void);

/* The number of this process's Go runtime. It is 1, and one more in the child of a process that had
 * started its own. So a handle with a lower number was inherited. */
unsigned runtime_number(void);

/* The mutex of clients.c. A forked child never finds it taken. runtime_start may be called under it. */
void lock_clients(void);
void unlock_clients(void);

/* Runs a call in Go. */
chubby_status runtime_call(struct call *call);

/* The variables that say where the cell is, or NULL for Go to read them. */
char *const *program_environment(void);

/* The thread's detail. set_detail takes over a string from malloc, or NULL. */
const char *get_detail(void);
void set_detail(char *detail);

/* Always 0 if the system refuses to tell the time, as under some seccomp filters. */
int64_t monotonic_ns(void);

/* Sleeps while *word is 0, for at most ns. Returns nonzero only if all of that time has passed.
 * When monotonic_ns is stuck at 0, that is how a caller learns that its time is up. */
int sleep_on(uint32_t *word, int64_t ns);

/* ---- package cabi ---- */

chubby_status chubby_go_call(struct call *call);

#endif
