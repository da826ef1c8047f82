/* Waiting for operations and taking their results. */
#include "internal.h"

static struct call on(chubby_op *op, enum verb verb) {
    return (struct call){.verb = verb, .handle = (uintptr_t)op};
}

chubby_status chubby_op_wait(chubby_op *op, int64_t timeout_ms) {
    struct call call = on(op, VERB_OP_WAIT);
    call.timeout_ms = timeout_ms;
    return enter_waiting(&call);
}

chubby_status chubby_op_notify(chubby_op *op, void *tag) {
    struct call call = on(op, VERB_OP_NOTIFY);
    call.argument = (uintptr_t)tag;
    return enter(&call);
}

chubby_status chubby_op_cancel(chubby_op *op) {
    struct call call = on(op, VERB_OP_CANCEL);
    return enter(&call);
}

chubby_status chubby_op_free(chubby_op *op) {
    struct call call = on(op, VERB_OP_FREE);
    return nothing_to_close(op) ? CHUBBY_OK : enter(&call);
}

static chubby_status take(chubby_op *op, enum yield yield, struct call *call) {
    *call = on(op, VERB_OP_TAKE);
    call->flags = yield;
    return enter(call);
}

chubby_status chubby_op_take(chubby_op *op) {
    struct call call;
    return take(op, YIELD_NOTHING, &call);
}

chubby_status chubby_op_take_number(chubby_op *op, uint64_t *number) {
    struct call call;
    const chubby_status status = take(op, YIELD_NUMBER, &call);
    if (number)
        *number = call.number;
    return status;
}

chubby_status chubby_op_take_data(chubby_op *op, char **data, size_t *length,
                                  chubby_metadata *metadata) {
    REQUIRE(data);
    struct call call = {.verb = VERB_OP_TAKE, .handle = (uintptr_t)op, .flags = YIELD_DATA,
                        .metadata = metadata, .length = 1};
    return get_data(&call, data, length);
}

chubby_status chubby_op_take_metadata(chubby_op *op, chubby_metadata *metadata, size_t count) {
    return enter(&(struct call){.verb = VERB_OP_TAKE, .handle = (uintptr_t)op,
                                .flags = YIELD_METADATA, .metadata = metadata, .length = count});
}

chubby_status chubby_op_take_names(chubby_op *op, char ***names, size_t *count) {
    REQUIRE(names);
    struct call call;
    const chubby_status status = take(op, YIELD_NAMES, &call);
    *names = call.block;
    if (count)
        *count = call.count;
    return status;
}

chubby_status chubby_op_take_acl(chubby_op *op, chubby_acl_lists **acl) {
    REQUIRE(acl);
    struct call call;
    const chubby_status status = take(op, YIELD_ACL, &call);
    *acl = call.block;
    return status;
}

chubby_status chubby_op_take_requests(chubby_op *op, chubby_request **requests, size_t *count) {
    CLEAR(requests);
    REQUIRE(count);
    struct call call;
    const chubby_status status = take(op, YIELD_REQUESTS, &call);
    *requests = call.block;
    *count = call.count;
    return status;
}

chubby_status chubby_op_take_hold(chubby_op *op, chubby_hold **hold) {
    REQUIRE(hold);
    struct call call;
    const chubby_status status = take(op, YIELD_HOLD, &call);
    *hold = (chubby_hold *)call.made;
    return status;
}

chubby_status chubby_op_take_handle(chubby_op *op, chubby_handle **handle) {
    REQUIRE(handle);
    struct call call;
    const chubby_status status = take(op, YIELD_HANDLE, &call);
    *handle = (chubby_handle *)call.made;
    return status;
}

chubby_status chubby_op_take_watcher(chubby_op *op, chubby_watcher **watcher) {
    REQUIRE(watcher);
    struct call call;
    const chubby_status status = take(op, YIELD_WATCHER, &call);
    *watcher = (chubby_watcher *)call.made;
    return status;
}

chubby_status chubby_op_take_follower(chubby_op *op, chubby_follower **follower) {
    REQUIRE(follower);
    struct call call;
    const chubby_status status = take(op, YIELD_FOLLOWER, &call);
    *follower = (chubby_follower *)call.made;
    return status;
}
