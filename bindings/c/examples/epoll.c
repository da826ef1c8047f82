/* Runs Chubby in a program's own event loop, on one thread and with no call that blocks.
 *
 *     epoll LOCK DIRECTORY
 *
 * It waits for the lock, prints the directory's events, and ends cleanly on SIGINT or SIGTERM. */
#include <chubby.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/signalfd.h>

/* The tag of an operation says what to do with its result. */
struct callback {
    void (*run)(chubby_op *op);
};

static const char *lock_path, *directory;
static chubby_session *session;
static int running = 1;

static void must(chubby_status status) {
    if (status != CHUBBY_OK) {
        fprintf(stderr, "epoll: %s\n", chubby_error_detail());
        exit(1);
    }
}

static void on_locked(chubby_op *op) {
    chubby_hold *hold; /* kept until the session closes */
    uint64_t token;
    const chubby_status status = chubby_op_take_hold(op, &hold);
    if (status == CHUBBY_CLOSED)
        return;
    must(status);
    must(chubby_hold_token(hold, &token));
    printf("holding %s, token %" PRIu64 "\n", lock_path, token);
}

static void on_watching(chubby_op *op) {
    chubby_watcher *watcher;
    const chubby_status status = chubby_op_take_watcher(op, &watcher);
    if (status == CHUBBY_CLOSED)
        return;
    must(status);
    must(chubby_watch_notify(watcher, NULL));
    printf("watching %s\n", directory);
}

static void on_connected(chubby_op *op) {
    static struct callback locked = {on_locked}, watching = {on_watching};
    must(chubby_op_take(op));
    must(chubby_lock_acquire_start(session, lock_path, NULL, CHUBBY_FOREVER, &op));
    must(chubby_op_notify(op, &locked));
    must(chubby_watch_start(session, directory, 0, 0, &op));
    must(chubby_op_notify(op, &watching));
}

static void on_closed(chubby_op *op) {
    must(chubby_op_take(op));
    running = 0;
}

static void on_event(chubby_watcher *watcher) {
    static const char *const kinds[] = {"",         "created",  "changed", "deleted", "lock",
                                        "failover", "jeopardy", "safe",    "resync"};
    chubby_event *event;
    must(chubby_watch_next(watcher, 0, &event));
    printf("%s %s\n", kinds[event->kind], event->path);
    chubby_free(event);
}

static void on_notices(void) {
    static const char *const states[] = {"safe", "in jeopardy", "expired", "closed"};
    chubby_notice notices[16];
    size_t count;
    must(chubby_drain(session, 0, notices, sizeof notices / sizeof *notices, &count));
    for (const chubby_notice *notice = notices; notice < notices + count; notice++) {
        switch (notice->kind) {
        case CHUBBY_NOTICE_OP: ((struct callback *)notice->tag)->run(notice->op); break;
        case CHUBBY_NOTICE_WATCH: on_event(notice->watcher); break;
        case CHUBBY_NOTICE_STATE: printf("session %s\n", states[notice->state]); break;
        }
    }
}

static void on_signal(void) {
    static struct callback closed = {on_closed};
    chubby_op *op;
    must(chubby_close_start(session, &op));
    must(chubby_op_notify(op, &closed));
}

static int open_signals(void) {
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGINT);
    sigaddset(&set, SIGTERM);
    sigprocmask(SIG_BLOCK, &set, NULL);
    return signalfd(-1, &set, SFD_CLOEXEC);
}

static void poll_on(int loop, int fd, uint32_t events) {
    struct epoll_event event = {.events = events, .data.fd = fd};
    if (epoll_ctl(loop, EPOLL_CTL_ADD, fd, &event) < 0) {
        perror("epoll");
        exit(1);
    }
}

int main(int argc, char **argv) {
    if (argc != 3) {
        fprintf(stderr, "usage: epoll LOCK DIRECTORY\n");
        return 64;
    }
    lock_path = argv[1];
    directory = argv[2];
    setvbuf(stdout, NULL, _IOLBF, BUFSIZ);

    static struct callback connected = {on_connected};
    chubby_op *op;
    chubby_descriptor notices;
    must(chubby_connect_start(NULL, 0, &session, &op));
    must(chubby_op_notify(op, &connected));
    must(chubby_session_descriptor(session, &notices));

    const int loop = epoll_create1(EPOLL_CLOEXEC);
    poll_on(loop, notices, EPOLLIN);
    poll_on(loop, open_signals(), EPOLLIN | EPOLLONESHOT);
    while (running) {
        struct epoll_event ready;
        if (epoll_wait(loop, &ready, 1, -1) != 1)
            continue;
        if (ready.data.fd == notices)
            on_notices();
        else
            on_signal();
    }
    must(chubby_close(session));
    return 0;
}
