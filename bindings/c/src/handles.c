/* Handles on nodes. */
#include "internal.h"

chubby_status chubby_create_start(chubby_session *session, const char *path, const void *data,
                                  size_t length, uint32_t flags, int64_t timeout_ms,
                                  chubby_op **op) {
    return start(session, timeout_ms, op,
                 (struct call){.verb = VERB_CREATE, .path = path, .data = data, .length = length,
                               .flags = flags});
}

chubby_status chubby_create(chubby_session *session, const char *path, const void *data,
                            size_t length, uint32_t flags, int64_t timeout_ms,
                            chubby_handle **handle) {
    CLEAR(handle);
    START(chubby_create_start(session, path, data, length, flags, timeout_ms, &op));
    return chubby_op_take_handle(finished(op), handle);
}

chubby_status chubby_open_start(chubby_session *session, const char *path, int64_t timeout_ms,
                                chubby_op **op) {
    return start(session, timeout_ms, op, (struct call){.verb = VERB_OPEN, .path = path});
}

chubby_status chubby_open(chubby_session *session, const char *path, int64_t timeout_ms,
                          chubby_handle **handle) {
    CLEAR(handle);
    START(chubby_open_start(session, path, timeout_ms, &op));
    return chubby_op_take_handle(finished(op), handle);
}

chubby_status chubby_handle_instance(chubby_handle *handle, uint64_t *instance) {
    REQUIRE(instance);
    return get_number(handle, VERB_INSTANCE, instance);
}

chubby_status chubby_handle_read_start(chubby_handle *handle, int64_t timeout_ms, chubby_op **op) {
    return start(handle, timeout_ms, op, (struct call){.verb = VERB_HANDLE_READ});
}

chubby_status chubby_handle_read(chubby_handle *handle, int64_t timeout_ms, char **data,
                                 size_t *length, chubby_metadata *metadata) {
    CLEAR(data);
    START(chubby_handle_read_start(handle, timeout_ms, &op));
    return chubby_op_take_data(finished(op), data, length, metadata);
}

chubby_status chubby_handle_write_start(chubby_handle *handle, const void *data, size_t length,
                                        const chubby_change_options *options, int64_t timeout_ms,
                                        chubby_op **op) {
    return start(handle, timeout_ms, op,
                 (struct call){.verb = VERB_HANDLE_WRITE, .data = data, .length = length,
                               .options = options});
}

chubby_status chubby_handle_write(chubby_handle *handle, const void *data, size_t length,
                                  const chubby_change_options *options, int64_t timeout_ms,
                                  chubby_metadata *metadata) {
    START(chubby_handle_write_start(handle, data, length, options, timeout_ms, &op));
    return chubby_op_take_metadata(finished(op), metadata, 1);
}

chubby_status chubby_handle_lock_start(chubby_handle *handle, const chubby_lock_options *options,
                                       int64_t timeout_ms, chubby_op **op) {
    return start(handle, timeout_ms, op,
                 (struct call){.verb = VERB_HANDLE_LOCK, .options = options});
}

chubby_status chubby_handle_lock(chubby_handle *handle, const chubby_lock_options *options,
                                 int64_t timeout_ms, chubby_hold **hold) {
    CLEAR(hold);
    START(chubby_handle_lock_start(handle, options, timeout_ms, &op));
    return chubby_op_take_hold(finished(op), hold);
}

chubby_status chubby_handle_close_start(chubby_handle *handle, int64_t timeout_ms, chubby_op **op) {
    return start(handle, timeout_ms, op, (struct call){.verb = VERB_HANDLE_CLOSE});
}

chubby_status chubby_handle_close(chubby_handle *handle, int64_t timeout_ms) {
    if (nothing_to_close(handle))
        return CHUBBY_OK;
    START(chubby_handle_close_start(handle, timeout_ms, &op));
    return chubby_op_take(finished(op));
}
