/* The non-blocking forms, cancellation, watches and the descriptor. */
#include "check.h"

#include <fcntl.h>

static chubby_session *session, *other;
static chubby_descriptor descriptor;

static int readable(int timeout_ms) {
    return poll(&(struct pollfd){.fd = descriptor, .events = POLLIN}, 1, timeout_ms) == 1;
}

static chubby_notice next_notice(void) {
    chubby_notice notice;
    size_t count;
    CHECK(readable(PATIENCE_MS));
    CHECK(readable(0)); /* level-triggered */
    OK(chubby_drain(session, 0, &notice, 1, &count));
    CHECK(count == 1);
    return notice;
}

static void connect_without_blocking(void) {
    chubby_op *op;
    OK(chubby_connect_start(NULL, PATIENCE_MS, &session, &op));
    OK(chubby_session_descriptor(session, &descriptor));
    CHECK(fcntl(descriptor, F_GETFD) & FD_CLOEXEC);
    OK(chubby_op_notify(op, &session));
    const chubby_notice notice = next_notice();
    CHECK(notice.kind == CHUBBY_NOTICE_OP && notice.op == op && notice.tag == &session);
    OK(chubby_op_take(op));
    CHECK(!readable(0));
}

static void a_pending_operation_is_left_alone(void) {
    chubby_hold *hold = acquire(other, "/pending"), *granted;
    chubby_op *op;
    OK(chubby_lock_acquire_start(session, "/pending", NULL, CHUBBY_FOREVER, &op));
    OK(chubby_op_notify(op, NULL));
    GIVES(CHUBBY_WOULD_BLOCK, chubby_op_wait(op, 0));
    GIVES(CHUBBY_WOULD_BLOCK, chubby_op_wait(op, 10));
    GIVES(CHUBBY_WOULD_BLOCK, chubby_op_take_hold(op, &granted));
    put(session, "/meanwhile", "other calls go on");
    CHECK(!readable(0));

    OK(chubby_hold_release(hold, 0));
    CHECK(readable(PATIENCE_MS));
    GIVES(CHUBBY_INVALID_ARGUMENT, chubby_op_take(op));
    OK(chubby_op_take_hold(op, &granted));
    CHECK(chubby_hold_valid(granted) && !readable(0));
    GIVES(CHUBBY_CLOSED, chubby_op_take_hold(op, &hold));
    OK(chubby_hold_release(granted, 0));
}

static void *cancel_once_queued(void *op) {
    EVENTUALLY(waiters(other, "/cancelled") == 1);
    OK(op ? chubby_op_cancel(op) : chubby_cancel_all(session));
    return NULL;
}

static void cancelling_leaves_no_waiter(void) {
    chubby_hold *hold = acquire(other, "/cancelled"), *granted;
    chubby_op *op;
    OK(chubby_lock_acquire_start(session, "/cancelled", NULL, CHUBBY_FOREVER, &op));
    pthread_t thread = spawn(cancel_once_queued, op);
    OK(chubby_op_wait(op, CHUBBY_FOREVER));
    join(thread);
    GIVES(CHUBBY_CANCELLED, chubby_op_take_hold(op, &granted));
    CHECK(waiters(session, "/cancelled") == 0);

    thread = spawn(cancel_once_queued, NULL);
    GIVES(CHUBBY_CANCELLED,
          chubby_lock_acquire(session, "/cancelled", NULL, CHUBBY_FOREVER, &granted));
    join(thread);
    CHECK(waiters(session, "/cancelled") == 0);
    OK(chubby_hold_release(hold, 0));
}

/* Frees operations at every stage, from not yet sent to done. The very next call sees no trace. */
static void freeing_undoes_what_was_gained(void) {
    for (unsigned round = 0; round < 40; round++) {
        chubby_op *locking, *creating;
        OK(chubby_lock_acquire_start(session, "/freed", NULL, CHUBBY_FOREVER, &locking));
        OK(chubby_create_start(session, "/freed", "", 0, CHUBBY_EPHEMERAL, 0, &creating));
        if (round % 4 == 0) {
            OK(chubby_op_wait(locking, PATIENCE_MS));
            OK(chubby_op_wait(creating, PATIENCE_MS));
            CHECK(exists(session, "/freed")); /* which also caches it */
        } else {
            usleep(round * 10);
        }
        OK(chubby_op_free(locking));
        OK(chubby_op_free(creating));
        CHECK(round % 4 != 0 || !exists(session, "/freed"));
        CHECK(holders(session, "/freed") == 0);
        EVENTUALLY(!exists(session, "/freed"));
    }
}

static void later_calls_follow_a_freed_release(void) {
    for (int round = 0; round < 40; round++) {
        chubby_hold *hold;
        chubby_op *op;
        OK(chubby_lock_acquire(session, "/released", NULL, 0, &hold));
        OK(chubby_hold_release_start(hold, 0, &op));
        OK(chubby_op_free(op));
        CHECK(holders(session, "/released") == 0);
    }
}

static void expect_event(chubby_watcher *watcher, chubby_event_kind kind, const char *path) {
    chubby_event *event;
    const chubby_notice notice = next_notice();
    CHECK(notice.kind == CHUBBY_NOTICE_WATCH && notice.watcher == watcher && notice.tag == &other);
    CHECK(!readable(0));
    OK(chubby_watch_next(watcher, 0, &event));
    CHECK(event->kind == kind && !strcmp(event->path, path));
    chubby_free(event);
}

static void events_come_through_the_descriptor(void) {
    chubby_watcher *watcher;
    chubby_event *event;
    OK(chubby_mkdir(other, "/w/deep", 0));
    OK(chubby_watch(session, "/w", CHUBBY_RECURSIVE, 0, &watcher));
    OK(chubby_watch_notify(watcher, &other));
    GIVES(CHUBBY_TIMEOUT, chubby_watch_next(watcher, 0, &event));
    GIVES(CHUBBY_TIMEOUT, chubby_watch_next(watcher, 10, &event));
    put(other, "/w/deep/a", "1");
    put(other, "/w/deep/a", "2");
    OK(chubby_delete(other, "/w/deep/a", NULL, 0));
    acquire(other, "/w/lock");
    expect_event(watcher, CHUBBY_EVENT_CREATED, "/w/deep/a");
    expect_event(watcher, CHUBBY_EVENT_CHANGED, "/w/deep/a");
    expect_event(watcher, CHUBBY_EVENT_DELETED, "/w/deep/a");
    expect_event(watcher, CHUBBY_EVENT_LOCK, "/w/lock");

    put(other, "/w/unread", "");
    CHECK(readable(PATIENCE_MS));
    OK(chubby_watch_close(watcher));
    CHECK(!readable(0));
}

static void a_slow_consumer_gets_a_resync(void) {
    enum { STEPS = 1000, ROUNDS = 6 };
    static char paths[STEPS][32];
    static chubby_step steps[STEPS];
    chubby_watcher *watcher;
    OK(chubby_watch(session, "/flood", 0, 0, &watcher));
    for (int round = 0; round < ROUNDS; round++) {
        for (int i = 0; i < STEPS; i++) {
            snprintf(paths[i], sizeof paths[i], "/flood/%d-%d", round, i);
            steps[i] = (chubby_step){.kind = CHUBBY_STEP_WRITE, .path = paths[i]};
        }
        OK(chubby_transaction(session, steps, STEPS, 0, NULL));
    }
    int events = 0;
    for (int resynced = 0; !resynced; events++) {
        chubby_event *event;
        OK(chubby_watch_next(watcher, PATIENCE_MS, &event));
        resynced = event->kind == CHUBBY_EVENT_RESYNC;
        chubby_free(event);
    }
    CHECK(events <= 2);
    OK(chubby_watch_close(watcher));
}

static void close_without_blocking(void) {
    chubby_hold *hold = acquire(session, "/closing");
    chubby_op *closing, *waiting;
    OK(chubby_lock_acquire_start(session, "/closing", NULL, CHUBBY_FOREVER, &waiting));
    OK(chubby_close_start(session, &closing));
    CHECK(!chubby_hold_valid(hold));
    OK(chubby_op_notify(closing, NULL));
    while (next_notice().op != closing)
        continue;
    OK(chubby_op_take(closing));
    OK(chubby_close(session));
    OK(chubby_op_wait(waiting, PATIENCE_MS));
    GIVES(CHUBBY_CLOSED, chubby_op_take_hold(waiting, &hold));
    CHECK(fcntl(descriptor, F_GETFD) < 0 && holders(other, "/closing") == 0);
}

int main(void) {
    other = new_session();
    connect_without_blocking();
    a_pending_operation_is_left_alone();
    cancelling_leaves_no_waiter();
    freeing_undoes_what_was_gained();
    later_calls_follow_a_freed_release();
    events_come_through_the_descriptor();
    a_slow_consumer_gets_a_resync();
    close_without_blocking();
    OK(chubby_close(other));
    return 0;
}
