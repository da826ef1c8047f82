/* Watchers and followers. */
#include "internal.h"

chubby_status chubby_watch_start(chubby_session *session, const char *path, uint32_t flags,
                                 int64_t timeout_ms, chubby_op **op) {
    return start(session, timeout_ms, op,
                 (struct call){.verb = VERB_WATCH, .path = path, .flags = flags});
}

chubby_status chubby_watch(chubby_session *session, const char *path, uint32_t flags,
                           int64_t timeout_ms, chubby_watcher **watcher) {
    CLEAR(watcher);
    START(chubby_watch_start(session, path, flags, timeout_ms, &op));
    return chubby_op_take_watcher(finished(op), watcher);
}

chubby_status chubby_watch_next(chubby_watcher *watcher, int64_t timeout_ms, chubby_event **event) {
    REQUIRE(event);
    struct call call = {.verb = VERB_WATCH_NEXT, .handle = (uintptr_t)watcher,
                        .timeout_ms = timeout_ms};
    const chubby_status status = enter_waiting(&call);
    *event = call.block;
    return status == CHUBBY_WOULD_BLOCK ? fail(CHUBBY_TIMEOUT, "no event came in time") : status;
}

chubby_status chubby_watch_notify(chubby_watcher *watcher, void *tag) {
    return enter(&(struct call){.verb = VERB_WATCH_NOTIFY, .handle = (uintptr_t)watcher,
                                .argument = (uintptr_t)tag});
}

chubby_status chubby_watch_close(chubby_watcher *watcher) {
    if (nothing_to_close(watcher))
        return CHUBBY_OK;
    return enter(&(struct call){.verb = VERB_WATCH_CLOSE, .handle = (uintptr_t)watcher});
}

chubby_status chubby_follow_start(chubby_session *session, const char *path, int64_t timeout_ms,
                                  chubby_op **op) {
    return start(session, timeout_ms, op, (struct call){.verb = VERB_FOLLOW, .path = path});
}

chubby_status chubby_follow(chubby_session *session, const char *path, int64_t timeout_ms,
                            chubby_follower **follower) {
    CLEAR(follower);
    START(chubby_follow_start(session, path, timeout_ms, &op));
    return chubby_op_take_follower(finished(op), follower);
}

chubby_status chubby_follow_get(chubby_follower *follower, char **data, size_t *length,
                                chubby_metadata *metadata, int *stale) {
    REQUIRE(data);
    struct call call = {.verb = VERB_FOLLOW_GET, .handle = (uintptr_t)follower,
                        .metadata = metadata, .number = 1};
    const chubby_status status = get_data(&call, data, length);
    if (stale)
        *stale = call.number != 0;
    return status;
}

chubby_status chubby_follow_close(chubby_follower *follower) {
    if (nothing_to_close(follower))
        return CHUBBY_OK;
    return enter(&(struct call){.verb = VERB_FOLLOW_CLOSE, .handle = (uintptr_t)follower});
}
