/* What the C tests share. Each is a program that test_programs.py runs on a cell of its own. */
#ifndef CHECK_H
#define CHECK_H

#define _GNU_SOURCE
#include <chubby.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

/* Long enough for a loaded machine; no test waits this long unless it fails. */
enum { PATIENCE_MS = 60000 };

#define CHECK(condition)                                                                           \
    do {                                                                                           \
        if (!(condition)) {                                                                        \
            fprintf(stderr, "%s:%d: %s is false\n", __FILE__, __LINE__, #condition);               \
            _exit(1);                                                                              \
        }                                                                                          \
    } while (0)

#define GIVES(want, call) check_status(want, call, #call, __FILE__, __LINE__)
#define OK(call) GIVES(CHUBBY_OK, call)

#define EVENTUALLY(condition)                                                                      \
    for (int waited_ms = 0; !(condition); waited_ms += 2) {                                        \
        CHECK(waited_ms < PATIENCE_MS && #condition);                                              \
        sleep_ms(2);                                                                               \
    }

static inline void check_status(chubby_status want, chubby_status got, const char *call,
                                const char *file, int line) {
    if (got != want) {
        fprintf(stderr, "%s:%d: %s gave \"%s\" (%s), not \"%s\"\n", file, line, call,
                chubby_strerror(got), chubby_error_detail(), chubby_strerror(want));
        _exit(1);
    }
}

static inline void sleep_ms(long ms) {
    struct timespec left = {ms / 1000, ms % 1000 * 1000000};
    while (nanosleep(&left, &left) != 0)
        continue;
}

static inline chubby_session *connect_with(int64_t lease_ms, uint32_t flags) {
    chubby_connect_options options = CHUBBY_CONNECT_OPTIONS_INIT;
    options.lease_ms = lease_ms;
    options.timeout_ms = PATIENCE_MS;
    options.flags = flags;
    chubby_session *session;
    OK(chubby_connect(&options, 0, &session));
    return session;
}

static inline chubby_session *new_session(void) { return connect_with(60000, 0); }

static inline void put(chubby_session *session, const char *path, const char *text) {
    OK(chubby_write(session, path, text, strlen(text), NULL, 0, NULL));
}

static inline int contains(chubby_session *session, const char *path, const char *text) {
    char *data;
    size_t length;
    OK(chubby_read(session, path, 0, &data, &length, NULL));
    const int same = length == strlen(text) && strcmp(data, text) == 0;
    chubby_free(data);
    return same;
}

static inline int exists(chubby_session *session, const char *path) {
    int found;
    OK(chubby_exists(session, path, 0, &found));
    return found;
}

static inline chubby_hold *acquire(chubby_session *session, const char *path) {
    chubby_hold *hold;
    OK(chubby_lock_acquire(session, path, NULL, PATIENCE_MS, &hold));
    return hold;
}

static inline size_t holders(chubby_session *session, const char *path) {
    chubby_request *requests;
    size_t count;
    OK(chubby_holders(session, path, 0, &requests, &count));
    chubby_free(requests);
    return count;
}

static inline size_t waiters(chubby_session *session, const char *path) {
    chubby_request *requests;
    size_t count;
    OK(chubby_waiters(session, path, 0, &requests, &count));
    chubby_free(requests);
    return count;
}

static inline pthread_t spawn(void *(*run)(void *), void *argument) {
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, run, argument) == 0);
    return thread;
}

static inline void join(pthread_t thread) { CHECK(pthread_join(thread, NULL) == 0); }

#endif
