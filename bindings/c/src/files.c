/* Files and directories, by path. */
#include "internal.h"

#include <string.h>

chubby_status chubby_read_start(chubby_session *session, const char *path, int64_t timeout_ms,
                                chubby_op **op) {
    return start(session, timeout_ms, op, (struct call){.verb = VERB_READ, .path = path});
}

chubby_status chubby_read(chubby_session *session, const char *path, int64_t timeout_ms,
                          char **data, size_t *length, chubby_metadata *metadata) {
    REQUIRE(data);
    /* A small file comes through the stack, since Go pays a second crossing to allocate in C. */
    char small[1024];
    struct call call = {.verb = VERB_READ_CACHED, .handle = (uintptr_t)session, .path = path,
                        .buffer = small, .length = sizeof small, .now_ns = lease_clock_ns(),
                        .timeout_ms = timeout_ms, .metadata = metadata};
    const chubby_status status = get_data(&call, data, length);
    if (status == CHUBBY_OK && *data == NULL) {
        if ((*data = malloc(call.count + 1)) == NULL)
            return fail(CHUBBY_LIMIT_EXCEEDED, "no memory for the result");
        memcpy(*data, small, call.count);
        (*data)[call.count] = '\0';
    }
    if (status != CHUBBY_WOULD_BLOCK)
        return status;
    START(chubby_read_start(session, path, timeout_ms, &op));
    return chubby_op_take_data(finished(op), data, length, metadata);
}

chubby_status chubby_read_cached(chubby_session *session, const char *path, void *buffer,
                                 size_t capacity, chubby_metadata *metadata) {
    REQUIRE(metadata);
    if (capacity > 0)
        REQUIRE(buffer);
    struct call call = {.verb = VERB_COPY_CACHED, .handle = (uintptr_t)session, .path = path,
                        .buffer = buffer, .length = capacity, .metadata = metadata,
                        .now_ns = lease_clock_ns()};
    const chubby_status status = enter(&call);
    if (status == CHUBBY_OK && call.count > capacity)
        return fail(CHUBBY_BUFFER_TOO_SMALL, "the file has %llu bytes",
                    (unsigned long long)call.count);
    return status;
}

chubby_status chubby_stat_start(chubby_session *session, const char *path, int64_t timeout_ms,
                                chubby_op **op) {
    return start(session, timeout_ms, op, (struct call){.verb = VERB_STAT, .path = path});
}

chubby_status chubby_stat(chubby_session *session, const char *path, int64_t timeout_ms,
                          chubby_metadata *metadata) {
    const chubby_status status = chubby_stat_cached(session, path, metadata);
    if (status != CHUBBY_WOULD_BLOCK)
        return status;
    START(chubby_stat_start(session, path, timeout_ms, &op));
    return chubby_op_take_metadata(finished(op), metadata, 1);
}

chubby_status chubby_stat_cached(chubby_session *session, const char *path,
                                 chubby_metadata *metadata) {
    return enter(&(struct call){.verb = VERB_STAT_CACHED, .handle = (uintptr_t)session,
                                .path = path, .metadata = metadata});
}

chubby_status chubby_exists_start(chubby_session *session, const char *path, int64_t timeout_ms,
                                  chubby_op **op) {
    return start(session, timeout_ms, op, (struct call){.verb = VERB_EXISTS, .path = path});
}

chubby_status chubby_exists(chubby_session *session, const char *path, int64_t timeout_ms,
                            int *exists) {
    REQUIRE(exists);
    const chubby_status status = chubby_stat(session, path, timeout_ms, NULL);
    *exists = status == CHUBBY_OK;
    return status == CHUBBY_NOT_FOUND ? CHUBBY_OK : status;
}

chubby_status chubby_write_start(chubby_session *session, const char *path, const void *data,
                                 size_t length, const chubby_change_options *options,
                                 int64_t timeout_ms, chubby_op **op) {
    return start(session, timeout_ms, op,
                 (struct call){.verb = VERB_WRITE, .path = path, .data = data, .length = length,
                               .options = options});
}

chubby_status chubby_write(chubby_session *session, const char *path, const void *data,
                           size_t length, const chubby_change_options *options, int64_t timeout_ms,
                           chubby_metadata *metadata) {
    START(chubby_write_start(session, path, data, length, options, timeout_ms, &op));
    return chubby_op_take_metadata(finished(op), metadata, 1);
}

chubby_status chubby_list_start(chubby_session *session, const char *path, int64_t timeout_ms,
                                chubby_op **op) {
    return start(session, timeout_ms, op, (struct call){.verb = VERB_LIST, .path = path});
}

chubby_status chubby_list(chubby_session *session, const char *path, int64_t timeout_ms,
                          char ***names, size_t *count) {
    if (count)
        *count = 0;
    CLEAR(names);
    START(chubby_list_start(session, path, timeout_ms, &op));
    return chubby_op_take_names(finished(op), names, count);
}

chubby_status chubby_mkdir_start(chubby_session *session, const char *path, int64_t timeout_ms,
                                 chubby_op **op) {
    return start(session, timeout_ms, op, (struct call){.verb = VERB_MKDIR, .path = path});
}

chubby_status chubby_mkdir(chubby_session *session, const char *path, int64_t timeout_ms) {
    START(chubby_mkdir_start(session, path, timeout_ms, &op));
    return chubby_op_take(finished(op));
}

chubby_status chubby_delete_start(chubby_session *session, const char *path,
                                  const chubby_change_options *options, int64_t timeout_ms,
                                  chubby_op **op) {
    return start(session, timeout_ms, op,
                 (struct call){.verb = VERB_DELETE, .path = path, .options = options});
}

chubby_status chubby_delete(chubby_session *session, const char *path,
                            const chubby_change_options *options, int64_t timeout_ms) {
    START(chubby_delete_start(session, path, options, timeout_ms, &op));
    return chubby_op_take(finished(op));
}

chubby_status chubby_transaction_start(chubby_session *session, const chubby_step *steps,
                                       size_t count, int64_t timeout_ms, chubby_op **op) {
    return start(session, timeout_ms, op,
                 (struct call){.verb = VERB_TRANSACTION, .data = steps, .length = count});
}

chubby_status chubby_transaction(chubby_session *session, const chubby_step *steps, size_t count,
                                 int64_t timeout_ms, chubby_metadata *metadata) {
    START(chubby_transaction_start(session, steps, count, timeout_ms, &op));
    return chubby_op_take_metadata(finished(op), metadata, count);
}

chubby_status chubby_acl_start(chubby_session *session, const char *path, int64_t timeout_ms,
                               chubby_op **op) {
    return start(session, timeout_ms, op, (struct call){.verb = VERB_ACL, .path = path});
}

chubby_status chubby_acl(chubby_session *session, const char *path, int64_t timeout_ms,
                         chubby_acl_lists **acl) {
    CLEAR(acl);
    START(chubby_acl_start(session, path, timeout_ms, &op));
    return chubby_op_take_acl(finished(op), acl);
}

chubby_status chubby_set_acl_start(chubby_session *session, const char *path,
                                   const chubby_acl_lists *acl, int64_t timeout_ms,
                                   chubby_op **op) {
    return start(session, timeout_ms, op,
                 (struct call){.verb = VERB_SET_ACL, .path = path, .options = acl});
}

chubby_status chubby_set_acl(chubby_session *session, const char *path, const chubby_acl_lists *acl,
                             int64_t timeout_ms) {
    START(chubby_set_acl_start(session, path, acl, timeout_ms, &op));
    return chubby_op_take(finished(op));
}
