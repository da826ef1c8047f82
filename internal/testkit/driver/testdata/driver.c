/* The C driver: a thread for each request, and the blocking form of each call. See ../doc.go.
 * A new call goes in unreleased.h. */
#define _POSIX_C_SOURCE 200809L
#include "protocol.h"

#include <pthread.h>
#include <time.h>

/* Returns from the caller with a failure's status. */
#define TRY(call)                                   \
    do {                                            \
        chubby_status tried = (call);               \
        if (tried != CHUBBY_OK) return tried;       \
    } while (0)

#ifdef RELEASED /* which lacks these */
enum { CHUBBY_LINGER = 0, CHUBBY_SEQUENTIAL = 0 };
#define CHUBBY_STEP_CHECK_TREE CHUBBY_STEP_CHECK
#endif

enum { MAX_REQUESTS = 1 << 20, MAX_FILE_BYTES = 1 << 20 };

static const char *const state_names[] = {"safe", "jeopardy", "expired", "closed"};
static const char *const event_names[] = {
    "", "created", "changed", "deleted", "lock", "failover", "jeopardy", "safe", "resync"};

/* What a request has opened, by its id. Every request also records its session, for "cancel". */
static struct object {
    chubby_session *session;
    chubby_hold *hold;
    chubby_handle *handle;
    chubby_watcher *watcher;
    chubby_follower *follower;
    uint64_t changes_seen; /* of the follower */
    struct chubby_ticket *ticket;
    struct chubby_campaign *campaign;
    struct chubby_registration *registration;
} objects[MAX_REQUESTS];

/* Takes the status of a call that opens an object, and returns it. */
static chubby_status opens(request *q, const char *kind, chubby_status status) {
    if (status == CHUBBY_OK) put(q, "opened", kind);
    return status;
}

/* Without the argument, a wait has no bound, and any other call has the session's. */
static int64_t wait_ms(const request *q) { return number(&q->call, "wait_ms", CHUBBY_FOREVER); }
static int64_t timeout_ms(const request *q) { return number(&q->call, "wait_ms", 0); }

static chubby_change_options change_options(const arguments *a) {
    chubby_change_options options = CHUBBY_CHANGE_OPTIONS_INIT;
    const char *condition = is(a, "check_tree") ? "if_revision" : "if_generation";
    options.flags = (text(a, condition) ? CHUBBY_IF_GENERATION : 0) | flag(a, "recursive", CHUBBY_RECURSIVE);
    options.if_generation = (uint64_t)number(a, condition, 0);
    options.sequencer = text(a, "sequencer");
    return options;
}

static chubby_connect_options connect_options(const arguments *a) {
    chubby_connect_options options = CHUBBY_CONNECT_OPTIONS_INIT;
    options.flags = flag(a, "no_cache", CHUBBY_NO_CACHE) | flag(a, "no_witness", CHUBBY_NO_WITNESS);
    options.cell = text(a, "cell");
    options.credentials = text(a, "credentials");
    options.lease_ms = number(a, "lease_ms", 0);
    options.timeout_ms = number(a, "timeout_ms", 0);
    options.grace_ms = number(a, "grace_ms", 0);
    return options;
}

static chubby_status open_session(request *q, struct object *made) {
    const chubby_connect_options options = connect_options(&q->call);
    uint64_t id;
    char *principal;
    TRY(chubby_connect(&options, timeout_ms(q), &made->session));
    TRY(chubby_session_id(made->session, &id));
    TRY(chubby_session_principal(made->session, &principal));
    put_number(q, "session", id);
    put(q, "principal", principal);
    chubby_free(principal);
    return CHUBBY_OK;
}

static chubby_status session_state(request *q, struct object *on) {
    chubby_notice notice;
    size_t count;
    TRY(is(&q->call, "session.state") ? chubby_session_state(on->session, &notice.state)
                                      : chubby_drain(on->session, CHUBBY_FOREVER, &notice, 1, &count));
    put(q, "state", state_names[notice.state]);
    return CHUBBY_OK;
}

static chubby_status read_file(request *q, struct object *on) {
    chubby_metadata metadata;
    char *data;
    size_t length;
    TRY(on->handle ? chubby_handle_read(on->handle, timeout_ms(q), &data, &length, &metadata)
                   : chubby_read(on->session, text(&q->call, "path"), timeout_ms(q), &data, &length, &metadata));
    put_bytes(q, "data", data, length);
    put_metadata(q, &metadata);
    chubby_free(data);
    return CHUBBY_OK;
}

static chubby_status read_cached(request *q, struct object *on) {
    chubby_metadata metadata;
    char *data = malloc(MAX_FILE_BYTES);
    chubby_status status = chubby_read_cached(on->session, text(&q->call, "path"), data, MAX_FILE_BYTES, &metadata);
    put_flag(q, "hit", status == CHUBBY_OK || status == CHUBBY_NOT_FOUND);
    if (status == CHUBBY_OK) {
        put_bytes(q, "data", data, metadata.size);
        put_metadata(q, &metadata);
    }
    free(data);
    return status == CHUBBY_WOULD_BLOCK ? CHUBBY_OK : status;
}

static chubby_status write_file(request *q, struct object *on) {
    chubby_change_options options = change_options(&q->call);
    chubby_metadata metadata;
    const char *path = text(&q->call, "path");
    field data = get(&q->call, "data");
    TRY(on->handle ? chubby_handle_write(on->handle, data.value, data.length, &options, timeout_ms(q), &metadata)
                   : chubby_write(on->session, path, data.value, data.length, &options, timeout_ms(q), &metadata));
    put_metadata(q, &metadata);
    return CHUBBY_OK;
}

static chubby_status commit(request *q, struct object *on) {
    chubby_step steps[MAX_STEPS];
    chubby_change_options options[MAX_STEPS];
    chubby_metadata metadata[MAX_STEPS];
    for (size_t i = 0; i < q->step_count; i++) {
        const arguments *a = &q->steps[i];
        chubby_step_kind kind = is(a, "check")        ? CHUBBY_STEP_CHECK
                                : is(a, "check_tree") ? CHUBBY_STEP_CHECK_TREE
                                : is(a, "write")      ? CHUBBY_STEP_WRITE
                                                      : CHUBBY_STEP_DELETE;
        options[i] = change_options(a);
        steps[i] = (chubby_step){kind, text(a, "path"), text(a, "data"), get(a, "data").length, &options[i]};
    }
    TRY(chubby_transaction(on->session, steps, q->step_count, timeout_ms(q), metadata));
    for (size_t i = 0; i < q->step_count; i++) put_metadata(q, &metadata[i]);
    return CHUBBY_OK;
}

static chubby_status open_handle(request *q, struct object *on, struct object *made) {
    const arguments *a = &q->call;
    uint32_t flags = flag(a, "ephemeral", CHUBBY_EPHEMERAL) | flag(a, "replace", CHUBBY_REPLACE) |
                     flag(a, "sequential", CHUBBY_SEQUENTIAL);
    field data = get(a, "data");
    uint64_t instance;
    TRY(is(a, "session.open")
            ? chubby_open(on->session, text(a, "path"), timeout_ms(q), &made->handle)
            : chubby_create(on->session, text(a, "path"), data.value, data.length, flags, timeout_ms(q), &made->handle));
    TRY(chubby_handle_instance(made->handle, &instance));
    put_number(q, "instance", instance);
    return CHUBBY_OK;
}

static chubby_status lock_until_cancelled(const arguments *a, chubby_session *session,
                                          const chubby_lock_options *options, chubby_hold **hold) {
    chubby_op *op;
    TRY(chubby_lock_acquire_start(session, text(a, "path"), options, CHUBBY_FOREVER, &op));
    if (chubby_op_wait(op, number(a, "cancel_ms", 0)) == CHUBBY_WOULD_BLOCK) TRY(chubby_op_cancel(op));
    TRY(chubby_op_wait(op, CHUBBY_FOREVER));
    return chubby_op_take_hold(op, hold);
}

static chubby_lock_options lock_options(const arguments *a) {
    chubby_lock_options options = CHUBBY_LOCK_OPTIONS_INIT;
    options.flags = flag(a, "shared", CHUBBY_SHARED) | flag(a, "linger", CHUBBY_LINGER);
    options.note = text(a, "note");
    options.note_length = get(a, "note").length;
    options.lock_delay_ms = number(a, "lock_delay_ms", 0);
    options.limit = number(a, "limit", 0);
    return options;
}

static chubby_status put_hold(request *q, chubby_hold *hold) {
    uint64_t token;
    char *sequencer;
    TRY(chubby_hold_token(hold, &token));
    TRY(chubby_hold_sequencer(hold, &sequencer));
    put_number(q, "token", token);
    put(q, "sequencer", sequencer);
    chubby_free(sequencer);
    return CHUBBY_OK;
}

static chubby_status lock(request *q, struct object *on, struct object *made) {
    const arguments *a = &q->call;
    const chubby_lock_options options = lock_options(a);
    TRY(on->handle             ? chubby_handle_lock(on->handle, &options, wait_ms(q), &made->hold)
        : text(a, "cancel_ms") ? lock_until_cancelled(a, on->session, &options, &made->hold)
                               : chubby_lock_acquire(on->session, text(a, "path"), &options, wait_ms(q), &made->hold));
    return put_hold(q, made->hold);
}

static chubby_status list_requests(request *q, struct object *on) {
    chubby_request *requests;
    size_t count;
    TRY((is(&q->call, "session.holders") ? chubby_holders : chubby_waiters)(
        on->session, text(&q->call, "path"), timeout_ms(q), &requests, &count));
    put_number(q, "count", count);
    for (size_t i = 0; i < count; i++) put_request(q, &requests[i]);
    chubby_free(requests);
    return CHUBBY_OK;
}

static chubby_status get_acl(request *q, struct object *on) {
    chubby_acl_lists *acl;
    TRY(chubby_acl(on->session, text(&q->call, "path"), timeout_ms(q), &acl));
    put_each(q, "read", acl->read);
    put_each(q, "write", acl->write);
    put_each(q, "admin", acl->admin);
    chubby_free(acl);
    return CHUBBY_OK;
}

static chubby_status set_acl(request *q, struct object *on) {
    const arguments *a = &q->call;
    const char *names[3][MAX_NAMES];
    chubby_acl_lists acl = {list(a, "read", names[0]), list(a, "write", names[1]), list(a, "admin", names[2])};
    return chubby_set_acl(on->session, text(a, "path"), &acl, timeout_ms(q));
}

static chubby_status next_event(request *q, struct object *on) {
    chubby_event *event;
    TRY(chubby_watch_next(on->watcher, wait_ms(q), &event));
    put(q, "kind", event_names[event->kind]);
    put(q, "path", event->path);
    put_number(q, "instance", event->instance);
    chubby_free(event);
    return CHUBBY_OK;
}

static chubby_status get_followed(request *q, struct object *on) {
    chubby_metadata metadata = {0};
    char *data;
    size_t length = 0;
    int stale = 0;
    chubby_status status = chubby_follow_get(on->follower, &data, &length, &metadata, &stale);
    put_flag(q, "exists", status == CHUBBY_OK);
    put_flag(q, "stale", stale);
    put_bytes(q, "data", data, length);
    put_metadata(q, &metadata);
    chubby_free(data);
    return status == CHUBBY_NOT_FOUND ? CHUBBY_OK : status;
}

/* The calls whose results need a line or two. */
static chubby_status query(request *q, struct object *on) {
    const arguments *a = &q->call;
    const char *path = text(a, "path");
    chubby_metadata metadata;
    uint64_t n;
    int exists;
    char **names;
    if (is(a, "session.stat")) {
        TRY(chubby_stat(on->session, path, timeout_ms(q), &metadata));
        put_metadata(q, &metadata);
    } else if (is(a, "session.exists")) {
        TRY(chubby_exists(on->session, path, timeout_ms(q), &exists));
        put_flag(q, "exists", exists);
    } else if (is(a, "session.list")) {
        TRY(chubby_list(on->session, path, timeout_ms(q), &names, NULL));
        for (char **name = names; *name; name++) put(q, "names", *name);
        chubby_free(names);
    } else if (is(a, "session.check")) {
        TRY(chubby_check(on->session, text(a, "sequencer"), path, flag(a, "exclusive", CHUBBY_EXCLUSIVE),
                         timeout_ms(q), &n));
        put_number(q, "token", n);
    } else if (is(a, "session.force_release")) {
        TRY(chubby_force_release(on->session, path, timeout_ms(q), &n));
        put_number(q, "count", n);
    } else {
        require(is(a, "hold.state"), a->name); /* no other call is left */
        put_flag(q, "valid", chubby_hold_valid(on->hold));
        put_flag(q, "lost", chubby_hold_lost(on->hold));
    }
    return CHUBBY_OK;
}

#ifndef RELEASED
#include "unreleased.h"
#endif

static chubby_status perform(request *q, struct object *on, struct object *made) {
    const arguments *a = &q->call;
    const char *path = text(a, "path");
    chubby_change_options change = change_options(a);
    uint32_t recursive = flag(a, "recursive", CHUBBY_RECURSIVE);
#ifndef RELEASED
    int known = 1;
    const chubby_status status = perform_unreleased(q, on, made, &known);
    if (known) return status;
#endif
    if (is(a, "connect")) return opens(q, "session", open_session(q, made));
    if (is(a, "cancel")) return chubby_cancel_all(on->session);
    if (is(a, "session.state") || is(a, "session.next_state")) return session_state(q, on);
    if (is(a, "session.close")) return chubby_close(on->session);
    if (is(a, "session.expire_session"))
        return chubby_expire_session(on->session, (uint64_t)number(a, "id", 0), timeout_ms(q));
    if (is(a, "session.read") || is(a, "session.read_with_stat")) return read_file(q, on);
    if (is(a, "handle.read") || is(a, "handle.read_with_stat")) return read_file(q, on);
    if (is(a, "session.read_cached")) return read_cached(q, on);
    if (is(a, "session.write") || is(a, "handle.write")) return write_file(q, on);
    if (is(a, "session.mkdir")) return chubby_mkdir(on->session, path, timeout_ms(q));
    if (is(a, "session.delete")) return chubby_delete(on->session, path, &change, timeout_ms(q));
    if (is(a, "session.transaction")) return commit(q, on);
    if (is(a, "session.acl")) return get_acl(q, on);
    if (is(a, "session.set_acl")) return set_acl(q, on);
    if (is(a, "session.create") || is(a, "session.open")) return opens(q, "handle", open_handle(q, on, made));
    if (is(a, "handle.close")) return chubby_handle_close(on->handle, timeout_ms(q));
    if (is(a, "session.lock") || is(a, "handle.lock")) return opens(q, "hold", lock(q, on, made));
    if (is(a, "session.holders") || is(a, "session.waiters")) return list_requests(q, on);
    if (is(a, "hold.wait_invalid")) return chubby_hold_wait_invalid(on->hold, wait_ms(q));
    if (is(a, "hold.wait_valid")) return chubby_hold_wait_valid(on->hold, wait_ms(q));
    if (is(a, "hold.set_note"))
        return chubby_hold_set_note(on->hold, text(a, "note"), get(a, "note").length, timeout_ms(q));
    if (is(a, "hold.release")) return chubby_hold_release(on->hold, timeout_ms(q));
    if (is(a, "session.watch"))
        return opens(q, "watch", chubby_watch(on->session, path, recursive, timeout_ms(q), &made->watcher));
    if (is(a, "watch.get")) return next_event(q, on);
    if (is(a, "watch.close")) return chubby_watch_close(on->watcher);
    if (is(a, "session.follow"))
        return opens(q, "follower", chubby_follow(on->session, path, timeout_ms(q), &made->follower));
    if (is(a, "follower.get")) return get_followed(q, on);
    if (is(a, "follower.close")) return chubby_follow_close(on->follower);
    return query(q, on);
}

static int64_t now_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_BOOTTIME, &now);
    return now.tv_sec * INT64_C(1000000000) + now.tv_nsec;
}

static void *serve(void *line) {
    request q = {.line = line};
    char *reply;
    size_t length;
    q.reply = open_memstream(&reply, &length);
    parse(&q);
    require(q.id < MAX_REQUESTS && q.on < q.id, "too many requests");
    objects[q.id].session = objects[q.on].session;
    int64_t begin = now_ns();
    chubby_status status = perform(&q, &objects[q.on], &objects[q.id]);
    int64_t end = now_ns();
    if (status != CHUBBY_OK) put(&q, "detail", chubby_error_detail());
    fclose(q.reply);
    printf("%zu %d %" PRId64 " %" PRId64 "%s\n", q.id, (int)status, begin, end, reply);
    fflush(stdout);
    free(reply);
    free(line);
    return NULL;
}

int main(void) {
    char *line = NULL;
    size_t capacity = 0;
    while (getline(&line, &capacity, stdin) > 0) {
        pthread_t thread;
        require(pthread_create(&thread, NULL, serve, strdup(line)) == 0, "no thread");
        pthread_detach(thread);
    }
    free(line);
    /* A thread may have written its reply and not yet emptied the buffer. Exit would then write it again. */
    flockfile(stdout);
    return 0;
}
