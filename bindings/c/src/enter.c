/* Checking handles, entering Go, waiting, and reporting failures. */
#include "internal.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

_Static_assert(sizeof(uintptr_t) == 8, "a handle needs 64 bits");

#define NS_PER_MS INT64_C(1000000)
#define LONGEST_WAIT_MS (INT64_MAX / 2 / NS_PER_MS)

const char *chubby_version(void) { return CHUBBY_VERSION; }

const char *chubby_strerror(chubby_status status) {
    switch (status) {
    case CHUBBY_OK: return "success";
    case CHUBBY_NOT_FOUND: return "not found";
    case CHUBBY_ALREADY_EXISTS: return "already exists";
    case CHUBBY_NOT_EMPTY: return "directory not empty";
    case CHUBBY_CONFLICT: return "generation conflict";
    case CHUBBY_TIMEOUT: return "timed out";
    case CHUBBY_LOCK_BUSY: return "lock busy";
    case CHUBBY_LOCK_LOST: return "lock lost";
    case CHUBBY_STALE_SEQUENCER: return "stale sequencer";
    case CHUBBY_SESSION_EXPIRED: return "session expired";
    case CHUBBY_OUTCOME_UNKNOWN: return "outcome unknown";
    case CHUBBY_PERMISSION_DENIED: return "permission denied";
    case CHUBBY_LIMIT_EXCEEDED: return "limit exceeded";
    case CHUBBY_INVALID_ARGUMENT: return "invalid argument";
    case CHUBBY_UNAVAILABLE: return "cell unavailable";
    case CHUBBY_FORKED: return "inherited through fork";
    case CHUBBY_CANCELLED: return "cancelled";
    case CHUBBY_CLOSED: return "closed";
    case CHUBBY_INTERNAL: return "internal error";
    case CHUBBY_WOULD_BLOCK: return "would block";
    case CHUBBY_BUFFER_TOO_SMALL: return "buffer too small";
    }
    return "unknown status";
}

int chubby_transient(chubby_status status) {
    return status == CHUBBY_TIMEOUT || status == CHUBBY_LOCK_BUSY || status == CHUBBY_UNAVAILABLE ||
           status == CHUBBY_OUTCOME_UNKNOWN;
}

const char *chubby_error_detail(void) {
    const char *detail = get_detail();
    return detail ? detail : "";
}

void chubby_free(void *block) { free(block); }

chubby_status fail(chubby_status status, const char *format, ...) {
    char detail[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(detail, sizeof detail, format, arguments);
    va_end(arguments);
    set_detail(strdup(detail));
    return status;
}

int inherited(uintptr_t handle) {
    const uintptr_t runtime = handle >> RUNTIME_SHIFT;
    return runtime != 0 && runtime < runtime_number();
}

int nothing_to_close(const void *handle) { return handle == NULL || inherited((uintptr_t)handle); }

chubby_status enter_unchecked(struct call *call) {
    const chubby_status status = runtime_call(call);
    if (call->detail) {
        set_detail(call->detail);
        call->detail = NULL;
    }
    return status;
}

chubby_status enter(struct call *call) {
    if (is_client(call->handle)) {
        const chubby_status status = resolve_client(&call->handle);
        if (status != CHUBBY_OK)
            return status;
    }
    if (inherited(call->handle))
        return fail(CHUBBY_FORKED, "the handle belongs to the parent process; connect again");
    if (call->handle >> RUNTIME_SHIFT != runtime_number())
        return fail(CHUBBY_INVALID_ARGUMENT, "the handle is %s",
                    call->handle ? "not one of libchubby's" : "NULL");
    if (call->timeout_ms < CHUBBY_FOREVER)
        return fail(CHUBBY_INVALID_ARGUMENT, "the timeout is negative, and not CHUBBY_FOREVER");
    return enter_unchecked(call);
}

/* Returns whether the thread was woken in time. Either way, Go no longer has the address of
 * call->woken. */
static int sleep_until(struct call *call, int64_t deadline_ns) {
    while (!__atomic_load_n(&call->woken, __ATOMIC_ACQUIRE)) {
        const int64_t left_ns = deadline_ns - monotonic_ns();
        if (left_ns <= 0 || sleep_on(&call->woken, left_ns)) {
            const uint32_t verb = call->verb;
            call->verb = VERB_STOP_WAITING;
            enter_unchecked(call);
            call->verb = verb;
            return 0;
        }
    }
    return 1;
}

chubby_status enter_and_wait(struct call *call) {
    int64_t wait_ms = call->timeout_ms;
    if (wait_ms < 0 || wait_ms > LONGEST_WAIT_MS)
        wait_ms = LONGEST_WAIT_MS;
    const int64_t deadline_ns = monotonic_ns() + wait_ms * NS_PER_MS;
    call->may_wait = wait_ms > 0;
    for (;;) {
        call->woken = 0;
        const chubby_status status = enter(call);
        if (status != CHUBBY_WOULD_BLOCK || !call->may_wait)
            return status;
        call->may_wait = sleep_until(call, deadline_ns) != 0;
    }
}

chubby_op *await_op(chubby_op *op) {
    chubby_op_wait(op, CHUBBY_FOREVER);
    return op;
}
