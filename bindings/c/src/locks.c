/* Locks and holds. */
#include "internal.h"

chubby_status chubby_lock_acquire_start(chubby_session *session, const char *path,
                                        const chubby_lock_options *options, int64_t timeout_ms,
                                        chubby_op **op) {
    return start(session, timeout_ms, op,
                 (struct call){.verb = VERB_LOCK, .path = path, .options = options});
}

chubby_status chubby_lock_acquire(chubby_session *session, const char *path,
                                  const chubby_lock_options *options, int64_t timeout_ms,
                                  chubby_hold **hold) {
    CLEAR(hold);
    START(chubby_lock_acquire_start(session, path, options, timeout_ms, &op));
    return chubby_op_take_hold(finished(op), hold);
}

int chubby_hold_valid(chubby_hold *hold) {
    uint64_t valid;
    return get_number(hold, VERB_VALID, &valid) == CHUBBY_OK && valid;
}

int chubby_hold_lost(chubby_hold *hold) {
    uint64_t lost;
    return get_number(hold, VERB_LOST, &lost) != CHUBBY_OK || lost;
}

chubby_status chubby_hold_token(chubby_hold *hold, uint64_t *token) {
    REQUIRE(token);
    return get_number(hold, VERB_TOKEN, token);
}

chubby_status chubby_hold_sequencer(chubby_hold *hold, char **sequencer) {
    REQUIRE(sequencer);
    return get_data(&(struct call){.verb = VERB_SEQUENCER, .handle = (uintptr_t)hold}, sequencer,
                    NULL);
}

chubby_status chubby_hold_wait_invalid_start(chubby_hold *hold, int64_t timeout_ms,
                                             chubby_op **op) {
    return start(hold, timeout_ms, op, (struct call){.verb = VERB_WAIT_INVALID});
}

chubby_status chubby_hold_wait_invalid(chubby_hold *hold, int64_t timeout_ms) {
    START(chubby_hold_wait_invalid_start(hold, timeout_ms, &op));
    return chubby_op_take(finished(op));
}

chubby_status chubby_hold_wait_valid_start(chubby_hold *hold, int64_t timeout_ms, chubby_op **op) {
    return start(hold, timeout_ms, op, (struct call){.verb = VERB_WAIT_VALID});
}

chubby_status chubby_hold_wait_valid(chubby_hold *hold, int64_t timeout_ms) {
    START(chubby_hold_wait_valid_start(hold, timeout_ms, &op));
    return chubby_op_take(finished(op));
}

chubby_status chubby_hold_set_note_start(chubby_hold *hold, const void *note, size_t length,
                                         int64_t timeout_ms, chubby_op **op) {
    return start(hold, timeout_ms, op,
                 (struct call){.verb = VERB_SET_NOTE, .data = note, .length = length});
}

chubby_status chubby_hold_set_note(chubby_hold *hold, const void *note, size_t length,
                                   int64_t timeout_ms) {
    START(chubby_hold_set_note_start(hold, note, length, timeout_ms, &op));
    return chubby_op_take(finished(op));
}

chubby_status chubby_hold_release_start(chubby_hold *hold, int64_t timeout_ms, chubby_op **op) {
    return start(hold, timeout_ms, op, (struct call){.verb = VERB_RELEASE});
}

chubby_status chubby_hold_release(chubby_hold *hold, int64_t timeout_ms) {
    if (nothing_to_close(hold))
        return CHUBBY_OK;
    START(chubby_hold_release_start(hold, timeout_ms, &op));
    return chubby_op_take(finished(op));
}

chubby_status chubby_holders_start(chubby_session *session, const char *path, int64_t timeout_ms,
                                   chubby_op **op) {
    return start(session, timeout_ms, op, (struct call){.verb = VERB_HOLDERS, .path = path});
}

chubby_status chubby_holders(chubby_session *session, const char *path, int64_t timeout_ms,
                             chubby_request **requests, size_t *count) {
    CLEAR(requests);
    CLEAR(count);
    START(chubby_holders_start(session, path, timeout_ms, &op));
    return chubby_op_take_requests(finished(op), requests, count);
}

chubby_status chubby_waiters_start(chubby_session *session, const char *path, int64_t timeout_ms,
                                   chubby_op **op) {
    return start(session, timeout_ms, op, (struct call){.verb = VERB_WAITERS, .path = path});
}

chubby_status chubby_waiters(chubby_session *session, const char *path, int64_t timeout_ms,
                             chubby_request **requests, size_t *count) {
    CLEAR(requests);
    CLEAR(count);
    START(chubby_waiters_start(session, path, timeout_ms, &op));
    return chubby_op_take_requests(finished(op), requests, count);
}

chubby_status chubby_check_start(chubby_session *session, const char *sequencer, const char *path,
                                 uint32_t flags, int64_t timeout_ms, chubby_op **op) {
    return start(
        session, timeout_ms, op,
        (struct call){.verb = VERB_CHECK, .sequencer = sequencer, .path = path, .flags = flags});
}

chubby_status chubby_check(chubby_session *session, const char *sequencer, const char *path,
                           uint32_t flags, int64_t timeout_ms, uint64_t *token) {
    START(chubby_check_start(session, sequencer, path, flags, timeout_ms, &op));
    return chubby_op_take_number(finished(op), token);
}

chubby_status chubby_force_release_start(chubby_session *session, const char *path,
                                         int64_t timeout_ms, chubby_op **op) {
    return start(session, timeout_ms, op, (struct call){.verb = VERB_FORCE_RELEASE, .path = path});
}

chubby_status chubby_force_release(chubby_session *session, const char *path, int64_t timeout_ms,
                                   uint64_t *holds) {
    START(chubby_force_release_start(session, path, timeout_ms, &op));
    return chubby_op_take_number(finished(op), holds);
}
