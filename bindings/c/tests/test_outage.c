/* Every server vanishes while threads are in calls. The argument is the cell's process. */
#include "check.h"

static chubby_session *session;
static int writes, killed;

static void *write_until_it_fails(void *unused) {
    chubby_status status;
    do {
        status = chubby_write(session, "/written", "x", 1, NULL, 1000, NULL);
        __atomic_fetch_add(&writes, 1, __ATOMIC_SEQ_CST);
    } while (status == CHUBBY_OK || !__atomic_load_n(&killed, __ATOMIC_SEQ_CST));
    CHECK(status == CHUBBY_OUTCOME_UNKNOWN || status == CHUBBY_UNAVAILABLE);
    return unused;
}

static void *wait_for_the_lock(void *unused) {
    chubby_hold *hold;
    GIVES(CHUBBY_CLOSED, chubby_lock_acquire(session, "/held", NULL, CHUBBY_FOREVER, &hold));
    return unused;
}

static void *read_for_ever(void *unused) {
    GIVES(CHUBBY_CLOSED, chubby_stat(session, "/uncached", CHUBBY_FOREVER, NULL));
    return unused;
}

static void jeopardy_is_announced(chubby_watcher *watcher) {
    chubby_event *event;
    OK(chubby_watch_next(watcher, PATIENCE_MS, &event));
    CHECK(event->kind == CHUBBY_EVENT_JEOPARDY);
    chubby_free(event);
    chubby_notice notice;
    size_t count;
    OK(chubby_drain(session, PATIENCE_MS, &notice, 1, &count));
    CHECK(count == 1 && notice.state == CHUBBY_STATE_JEOPARDY);
}

static void the_follower_keeps_its_copy(chubby_follower *follower) {
    char *data;
    int stale;
    OK(chubby_follow_get(follower, &data, NULL, NULL, &stale));
    CHECK(stale && !strcmp(data, "last known"));
    chubby_free(data);
}

int main(int argc, char **argv) {
    CHECK(argc == 2);
    session = connect_with(3000, 0);
    chubby_hold *hold = acquire(session, "/held");
    chubby_follower *follower;
    chubby_watcher *watcher;
    put(session, "/config", "last known");
    OK(chubby_follow(session, "/config", 0, &follower));
    OK(chubby_watch(session, "/quiet", 0, 0, &watcher));
    const pthread_t waiter = spawn(wait_for_the_lock, NULL);
    EVENTUALLY(waiters(session, "/held") == 1);
    const pthread_t writer = spawn(write_until_it_fails, NULL);
    EVENTUALLY(__atomic_load_n(&writes, __ATOMIC_SEQ_CST) > 0);

    CHECK(kill(atoi(argv[1]), SIGKILL) == 0);
    __atomic_store_n(&killed, 1, __ATOMIC_SEQ_CST);
    join(writer);
    OK(chubby_hold_wait_invalid(hold, PATIENCE_MS));
    CHECK(!chubby_hold_lost(hold));
    const pthread_t reader = spawn(read_for_ever, NULL);
    jeopardy_is_announced(watcher);
    the_follower_keeps_its_copy(follower);
    GIVES(CHUBBY_UNAVAILABLE, chubby_stat(session, "/config", 50, NULL));

    OK(chubby_close(session));
    join(waiter);
    join(reader);
    return 0;
}
