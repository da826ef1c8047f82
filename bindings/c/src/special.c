/* The calls that need more than calls.c can generate. */
#include "internal.h"

#include <string.h>

chubby_status chubby_connect_start(const chubby_connect_options *options, int64_t timeout_ms,
                                   chubby_session **session, chubby_op **op) {
    PRESET(session, NULL);
    PRESET(op, NULL);
    REQUIRE(session);
    REQUIRE(op);
    const chubby_status status = runtime_start();
    if (status != CHUBBY_OK)
        return status;
    return go_connect(options, program_environment(), runtime_number(), timeout_ms, session, op);
}

chubby_status chubby_connect(const chubby_connect_options *options, int64_t timeout_ms,
                             chubby_session **session) {
    START(chubby_connect_start(options, timeout_ms, session, &op));
    const chubby_status status = chubby_op_take(await_op(op));
    if (status != CHUBBY_OK) {
        chubby_close(*session);
        *session = NULL;
    }
    return status;
}

chubby_status chubby_drain(chubby_session *session, int64_t timeout_ms, chubby_notice *notices,
                           size_t capacity, size_t *count) {
    PRESET(count, 0);
    REQUIRE(count);
    REQUIRE(notices);
    if (capacity == 0)
        return fail(CHUBBY_INVALID_ARGUMENT, "chubby_drain: capacity is 0");
    const chubby_status status = go_drain(session, timeout_ms, notices, capacity, count);
    return status == CHUBBY_WOULD_BLOCK ? CHUBBY_OK : status;
}

chubby_status chubby_read(chubby_session *session, const char *path, int64_t timeout_ms,
                          char **data, size_t *length, chubby_metadata *metadata) {
    REQUIRE(data);
    /* To allocate the result, Go would have to call back into C, which is a large part of the cost
     * of a cache hit. So Go copies a small file to this stack, and it is allocated here. */
    char small[1024];
    size_t size;
    const chubby_status status = go_read_cached(session, path, lease_clock_ns(), small,
                                                sizeof small, timeout_ms, data, &size, metadata);
    PRESET(length, size);
    if (status == CHUBBY_OK && *data == NULL) {
        if ((*data = malloc(size + 1)) == NULL)
            return fail(CHUBBY_LIMIT_EXCEEDED, "no memory for the result");
        memcpy(*data, small, size);
        (*data)[size] = '\0';
    }
    if (status != CHUBBY_WOULD_BLOCK)
        return status;
    START(chubby_read_start(session, path, timeout_ms, &op));
    return chubby_op_take_data(await_op(op), data, length, metadata);
}

chubby_status chubby_read_cached(chubby_session *session, const char *path, void *buffer,
                                 size_t capacity, chubby_metadata *metadata) {
    REQUIRE(metadata);
    if (capacity > 0)
        REQUIRE(buffer);
    const chubby_status status =
        go_copy_cached(session, path, lease_clock_ns(), buffer, capacity, metadata);
    if (status == CHUBBY_OK && metadata->size > capacity)
        return fail(CHUBBY_BUFFER_TOO_SMALL, "the file has %llu bytes",
                    (unsigned long long)metadata->size);
    return status;
}

chubby_status chubby_stat(chubby_session *session, const char *path, int64_t timeout_ms,
                          chubby_metadata *metadata) {
    const chubby_status status = chubby_stat_cached(session, path, metadata);
    if (status != CHUBBY_WOULD_BLOCK)
        return status;
    START(chubby_stat_start(session, path, timeout_ms, &op));
    return chubby_op_take_metadata(await_op(op), metadata, 1);
}

chubby_status chubby_describe(chubby_session *session, const char *path, int64_t timeout_ms,
                              char **data, chubby_details *details) {
    const chubby_status status = chubby_describe_cached(session, path, data, details);
    if (status != CHUBBY_WOULD_BLOCK)
        return status;
    START((data ? chubby_read_start : chubby_stat_start)(session, path, timeout_ms, &op));
    return chubby_op_take_details(await_op(op), data, details, 1);
}

chubby_status chubby_exists(chubby_session *session, const char *path, int64_t timeout_ms,
                            int *exists) {
    REQUIRE(exists);
    const chubby_status status = chubby_stat(session, path, timeout_ms, NULL);
    *exists = status == CHUBBY_OK;
    return status == CHUBBY_NOT_FOUND ? CHUBBY_OK : status;
}

int chubby_hold_valid(chubby_hold *hold) {
    int valid;
    return go_hold_valid(hold, &valid) == CHUBBY_OK && valid;
}

int chubby_hold_lost(chubby_hold *hold) {
    int lost;
    return go_hold_lost(hold, &lost) != CHUBBY_OK || lost;
}

chubby_status chubby_watch_next(chubby_watcher *watcher, int64_t timeout_ms, chubby_event **event) {
    PRESET(event, NULL);
    REQUIRE(event);
    const chubby_status status = go_watch_next(watcher, timeout_ms, event);
    return status == CHUBBY_WOULD_BLOCK ? fail(CHUBBY_TIMEOUT, "no event came in time") : status;
}

chubby_status chubby_queue_open(chubby_queue **queue, chubby_descriptor *descriptor) {
    PRESET(queue, NULL);
    const chubby_status status = runtime_start();
    return status == CHUBBY_OK ? go_queue_open(runtime_number(), queue, descriptor) : status;
}
