/* The system refuses to tell the time, as under a strict seccomp filter. The argument is the cell's
 * process. */
#include "check.h"

#include <errno.h>
#include <sys/syscall.h>

static int refused_clock = -1;

/* The library calls this in place of the C library's. A zero is the worst that it can find there. */
int clock_gettime(clockid_t clock, struct timespec *now) {
    if (clock != __atomic_load_n(&refused_clock, __ATOMIC_SEQ_CST))
        return (int)syscall(SYS_clock_gettime, clock, now);
    *now = (struct timespec){0};
    errno = EPERM;
    return -1;
}

static void refuse(int clock) { __atomic_store_n(&refused_clock, clock, __ATOMIC_SEQ_CST); }

static void a_wait_still_times_out(chubby_session *session) {
    chubby_watcher *watcher;
    chubby_event *event;
    OK(chubby_watch(session, "/quiet", 0, 0, &watcher));
    refuse(CLOCK_MONOTONIC);
    GIVES(CHUBBY_TIMEOUT, chubby_watch_next(watcher, 20, &event));
    refuse(-1);
    chubby_watch_close(watcher);
}

int main(int argc, char **argv) {
    CHECK(argc == 2);
    chubby_session *session = connect_with(8000, 0);
    a_wait_still_times_out(session);
    chubby_hold *hold = acquire(session, "/held");
    put(session, "/cached", "old");
    CHECK(contains(session, "/cached", "old"));

    CHECK(kill(atoi(argv[1]), SIGSTOP) == 0); /* so that only the cache could answer */
    sleep_ms(100);
    refuse(CLOCK_BOOTTIME);
    const int valid = chubby_hold_valid(hold);
    char *data;
    const chubby_status cached = chubby_read(session, "/cached", 50, &data, NULL, NULL);
    CHECK(kill(atoi(argv[1]), SIGCONT) == 0);
    CHECK(!valid);
    CHECK(cached != CHUBBY_OK);

    EVENTUALLY(chubby_hold_lost(hold));
    GIVES(CHUBBY_SESSION_EXPIRED, chubby_stat(session, "/cached", 0, NULL));
    CHECK(strstr(chubby_error_detail(), "clock"));
    OK(chubby_close(session));
    return 0;
}
