/* Many threads on one session. */
#include "check.h"

enum { THREADS = 8, RAISES = 25 };

static chubby_session *sessions[2];
static int inside;

static void *raise_counter(void *session) {
    for (int i = 0; i < RAISES; i++) {
        chubby_hold *hold = acquire(session, "/counter");
        CHECK(__atomic_fetch_add(&inside, 1, __ATOMIC_SEQ_CST) == 0);
        char *value, raised[24];
        OK(chubby_read(session, "/counter", 0, &value, NULL, NULL));
        snprintf(raised, sizeof raised, "%ld", atol(value) + 1);
        chubby_free(value);
        put(session, "/counter", raised);
        __atomic_fetch_sub(&inside, 1, __ATOMIC_SEQ_CST);
        OK(chubby_hold_release(hold, 0));
    }
    return NULL;
}

static void threads_exclude_each_other(void) {
    pthread_t threads[THREADS];
    put(sessions[0], "/counter", "0");
    for (int i = 0; i < THREADS; i++)
        threads[i] = spawn(raise_counter, sessions[i % 2]);
    for (int i = 0; i < THREADS; i++)
        join(threads[i]);
    CHECK(contains(sessions[1], "/counter", "200"));
}

static void *wait_until_cancelled(void *watcher) {
    chubby_event *event;
    GIVES(CHUBBY_CANCELLED, chubby_watch_next(watcher, CHUBBY_FOREVER, &event));
    return NULL;
}

static void a_wait_for_events_can_be_cancelled(void) {
    chubby_watcher *watcher;
    OK(chubby_watch(sessions[0], "/quiet", 0, 0, &watcher));
    const pthread_t thread = spawn(wait_until_cancelled, watcher);
    EVENTUALLY(chubby_cancel_all(sessions[0]) == CHUBBY_OK && pthread_tryjoin_np(thread, NULL) == 0);
}

/* Makes one kind of call until the session is closed under it. */
static void *call_until_closed(void *session) {
    static unsigned started;
    const unsigned kind = __atomic_fetch_add(&started, 1, __ATOMIC_SEQ_CST) % 5;
    chubby_status status = CHUBBY_OK;
    while (status == CHUBBY_OK) {
        chubby_hold *hold;
        chubby_watcher *watcher;
        chubby_event *event;
        chubby_notice notice;
        size_t count;
        if (kind == 0)
            status = chubby_lock_acquire(session, "/busy", NULL, CHUBBY_FOREVER, &hold);
        if (kind == 1)
            status = chubby_write(session, "/written", "x", 1, NULL, 0, NULL);
        if (kind == 2)
            status = chubby_stat(session, "/counter", 0, NULL);
        if (kind == 3)
            status = chubby_drain(session, CHUBBY_FOREVER, &notice, 1, &count);
        if (kind == 4 && (status = chubby_watch(session, "/quiet", 0, 0, &watcher)) == CHUBBY_OK)
            status = chubby_watch_next(watcher, CHUBBY_FOREVER, &event);
    }
    if (kind != 1 || status != CHUBBY_OUTCOME_UNKNOWN)
        GIVES(CHUBBY_CLOSED, status);
    return NULL;
}

static void *close_session(void *session) {
    const chubby_status status = chubby_close(session);
    CHECK(status == CHUBBY_OK || status == CHUBBY_CLOSED);
    return status == CHUBBY_OK ? session : NULL;
}

static void closing_wakes_every_call(void) {
    acquire(sessions[0], "/busy");
    for (int round = 0; round < 10; round++) {
        chubby_session *session = new_session();
        pthread_t threads[10];
        for (int i = 0; i < 10; i++)
            threads[i] = spawn(call_until_closed, session);
        sleep_ms(round);
        void *theirs;
        const pthread_t rival = spawn(close_session, session);
        const void *mine = close_session(session);
        CHECK(pthread_join(rival, &theirs) == 0 && !mine != !theirs);
        for (int i = 0; i < 10; i++)
            join(threads[i]);
    }
    EVENTUALLY(waiters(sessions[0], "/busy") == 0);
}

int main(void) {
    sessions[0] = new_session();
    sessions[1] = new_session();
    threads_exclude_each_other();
    a_wait_for_events_can_be_cancelled();
    closing_wakes_every_call();
    OK(chubby_close(sessions[0]));
    OK(chubby_close(sessions[1]));
    return 0;
}
