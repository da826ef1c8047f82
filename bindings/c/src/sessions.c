/* Sessions and their event loop. */
#include "internal.h"

chubby_status chubby_connect_start(const chubby_connect_options *options, int64_t timeout_ms,
                                   chubby_session **session, chubby_op **op) {
    CLEAR(session);
    CLEAR(op);
    chubby_status status = runtime_start();
    if (status != CHUBBY_OK)
        return status;
    struct call call = {.verb = VERB_CONNECT, .timeout_ms = timeout_ms, .options = options,
                        .data = environment(), .argument = runtime_epoch()};
    status = cross(&call);
    *session = (chubby_session *)(uintptr_t)call.number;
    *op = (chubby_op *)call.made;
    return status;
}

chubby_status chubby_connect(const chubby_connect_options *options, int64_t timeout_ms,
                             chubby_session **session) {
    START(chubby_connect_start(options, timeout_ms, session, &op));
    const chubby_status status = chubby_op_take(finished(op));
    if (status != CHUBBY_OK) {
        chubby_close(*session);
        *session = NULL;
    }
    return status;
}

chubby_status chubby_close_start(chubby_session *session, chubby_op **op) {
    return start(session, 0, op, (struct call){.verb = VERB_END});
}

chubby_status chubby_close(chubby_session *session) {
    if (nothing_to_close(session))
        return CHUBBY_OK;
    return enter_waiting(&(struct call){.verb = VERB_CLOSE, .handle = (uintptr_t)session,
                                        .timeout_ms = CHUBBY_FOREVER});
}

chubby_status chubby_cancel_all(chubby_session *session) {
    return enter(&(struct call){.verb = VERB_CANCEL_ALL, .handle = (uintptr_t)session});
}

chubby_status chubby_session_state(chubby_session *session, chubby_state *state) {
    REQUIRE(state);
    uint64_t number;
    const chubby_status status = get_number(session, VERB_STATE, &number);
    *state = status == CHUBBY_OK ? (chubby_state)number : CHUBBY_STATE_CLOSED;
    return status;
}

chubby_status chubby_session_id(chubby_session *session, uint64_t *id) {
    REQUIRE(id);
    return get_number(session, VERB_ID, id);
}

chubby_status chubby_session_principal(chubby_session *session, char **principal) {
    REQUIRE(principal);
    return get_data(&(struct call){.verb = VERB_PRINCIPAL, .handle = (uintptr_t)session}, principal,
                    NULL);
}

chubby_status chubby_expire_session_start(chubby_session *session, uint64_t id, int64_t timeout_ms,
                                          chubby_op **op) {
    return start(session, timeout_ms, op, (struct call){.verb = VERB_EXPIRE, .argument = id});
}

chubby_status chubby_expire_session(chubby_session *session, uint64_t id, int64_t timeout_ms) {
    START(chubby_expire_session_start(session, id, timeout_ms, &op));
    return chubby_op_take(finished(op));
}

chubby_status chubby_session_descriptor(chubby_session *session, chubby_descriptor *descriptor) {
    REQUIRE(descriptor);
    uint64_t number;
    const chubby_status status = get_number(session, VERB_DESCRIPTOR, &number);
    *descriptor = (chubby_descriptor)(status == CHUBBY_OK ? (intptr_t)number : -1);
    return status;
}

chubby_status chubby_drain(chubby_session *session, int64_t timeout_ms, chubby_notice *notices,
                           size_t capacity, size_t *count) {
    CLEAR(count);
    REQUIRE(notices);
    if (capacity == 0)
        return fail(CHUBBY_INVALID_ARGUMENT, "chubby_drain: capacity is 0");
    struct call call = {.verb = VERB_DRAIN, .handle = (uintptr_t)session, .timeout_ms = timeout_ms,
                        .buffer = notices, .length = capacity};
    const chubby_status status = enter_waiting(&call);
    *count = call.count;
    return status == CHUBBY_WOULD_BLOCK ? CHUBBY_OK : status;
}
