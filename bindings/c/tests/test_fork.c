/* Forking and daemonising. With CHUBBY_STATIC it is linked to the static library. */
#include "check.h"

#include <sys/wait.h>

static chubby_session *session;
static chubby_hold *hold;
static chubby_handle *file;
static chubby_watcher *watcher;
static chubby_op *waiting;

static void in_child(void (*run)(void)) {
    const pid_t child = fork();
    if (child == 0) {
        run();
        _exit(0);
    }
    int status;
    CHECK(waitpid(child, &status, 0) == child && status == 0);
}

static void use_a_fresh_session(void) {
    chubby_session *fresh = new_session();
    char pid[16];
    snprintf(pid, sizeof pid, "%d", getpid());
    chubby_hold *own = acquire(fresh, "/child");
    put(fresh, "/child", pid);
    CHECK(chubby_hold_valid(own) && contains(fresh, "/child", pid));
    OK(chubby_close(fresh));
}

static void inherited_handles_are_inert(void) {
    chubby_event *event;
    CHECK(!chubby_hold_valid(hold) && chubby_hold_lost(hold));
    GIVES(CHUBBY_FORKED, chubby_mkdir(session, "/inherited", 0));
    GIVES(CHUBBY_FORKED, chubby_stat_cached(session, "/file", NULL));
    GIVES(CHUBBY_FORKED, chubby_watch_next(watcher, CHUBBY_FOREVER, &event));
    GIVES(CHUBBY_FORKED, chubby_op_wait(waiting, CHUBBY_FOREVER));
    OK(chubby_op_free(waiting));
    OK(chubby_hold_release(hold, 0));
    OK(chubby_handle_close(file, 0));
    OK(chubby_watch_close(watcher));
    OK(chubby_close(session));
}

#ifdef CHUBBY_STATIC

static void connect_again(void) {
    chubby_session *fresh;
    GIVES(CHUBBY_FORKED, chubby_connect(NULL, 0, &fresh));
    CHECK(strstr(chubby_error_detail(), "static"));
}

#else

/* As a daemon does, each generation leaves its directory and closes every descriptor. */
static void connect_again(void) {
    static int generation;
    CHECK(setsid() > 0 && chdir("/") == 0);
    for (int fd = 3; fd < 1024; fd++)
        close(fd);
    use_a_fresh_session();
    inherited_handles_are_inert();
    if (++generation < 3)
        in_child(connect_again);
}

#endif

static int lifeline[2];

/* Dies holding a lock, and leaves a child behind that has its socket. */
static void die_before_the_child(void) {
    acquire(connect_with(3000, CHUBBY_NO_WITNESS), "/orphaned");
    if (fork() == 0) {
        char byte;
        close(lifeline[1]);
        CHECK(read(lifeline[0], &byte, 1) == 0);
    }
}

int main(void) {
    CHECK(pipe(lifeline) == 0);
    in_child(use_a_fresh_session);
    in_child(die_before_the_child);

    session = new_session();
    hold = acquire(session, "/parent");
    OK(chubby_create(session, "/file", "", 0, CHUBBY_EPHEMERAL, 0, &file));
    OK(chubby_watch(session, "/file", 0, 0, &watcher));
    OK(chubby_lock_acquire_start(session, "/parent", NULL, CHUBBY_FOREVER, &waiting));
    in_child(inherited_handles_are_inert);
    in_child(connect_again);
    CHECK(chubby_hold_valid(hold) && holders(session, "/parent") == 1 && exists(session, "/file"));
    EVENTUALLY(waiters(session, "/parent") == 1);

    acquire(session, "/orphaned");
    close(lifeline[1]);
    OK(chubby_op_free(waiting));
    OK(chubby_close(session));
    return 0;
}
