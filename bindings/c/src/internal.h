/* Shared by the C half of libchubby. */
#ifndef CHUBBY_INTERNAL_H
#define CHUBBY_INTERNAL_H

#include "call.h"

/* ---- enter.c ---- */

/* Records the detail of a failure, printf-style, and returns its status. */
chubby_status fail(chubby_status status, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* Makes a call on its handle. */
chubby_status enter(struct call *call);

/* Makes a call that needs no handle, once runtime_start has succeeded. */
chubby_status cross(struct call *call);

/* Makes a call again each time Go wakes the thread, until it no longer gives CHUBBY_WOULD_BLOCK or
 * its timeout is up. */
chubby_status enter_waiting(struct call *call);

/* Make a call that gives a number, or bytes. length is optional. */
chubby_status get_number(const void *handle, enum verb verb, uint64_t *number);
chubby_status get_data(struct call *call, char **data, size_t *length);

/* Whether closing the handle does nothing: it is NULL, or a parent process's. */
int nothing_to_close(const void *handle);

/* Makes a call that starts an operation. */
chubby_status start(const void *handle, int64_t timeout_ms, chubby_op **op, struct call call);

/* Waits for an operation and returns it. */
chubby_op *finished(chubby_op *op);

/* Returns from the function if a required result is NULL. */
#define REQUIRE(result)                                                                            \
    do {                                                                                           \
        if ((result) == NULL)                                                                      \
            return fail(CHUBBY_INVALID_ARGUMENT, "%s: %s is NULL", __func__, #result);             \
    } while (0)

/* REQUIRE, and clears the result in case the call fails. */
#define CLEAR(result)                                                                              \
    do {                                                                                           \
        REQUIRE(result);                                                                           \
        *(result) = 0;                                                                             \
    } while (0)

/* The body of every blocking call: its _start form, which sets op, then the wait and the take. */
#define START(started)                                                                             \
    chubby_op *op;                                                                                 \
    const chubby_status start_status = (started);                                                  \
    if (start_status != CHUBBY_OK)                                                                 \
    return start_status

/* ---- linux.c, windows.c ---- */

/* Makes sure that this process has a Go runtime. */
chubby_status runtime_start(void);

/* The epoch of this process's handles; those of lower epochs are inherited. */
unsigned runtime_epoch(void);

/* Runs a call in Go. */
chubby_status runtime_call(struct call *call);

/* The variables that say where the cell is, or NULL for Go to read them. */
const void *environment(void);

/* The thread's detail. set_detail takes a string from malloc, or NULL. */
const char *get_detail(void);
void set_detail(char *detail);

/* Stands at 0 if the system refuses to tell the time. */
int64_t monotonic_ns(void);

/* Sleeps while *word is 0, but not longer than ns, and perhaps less. Returns nonzero only if all
 * of that time has passed, so that a wait ends even while monotonic_ns stands still. */
int sleep_on(uint32_t *word, int64_t ns);

/* ---- package cabi ---- */

chubby_status chubby_go_call(struct call *call);

#endif
