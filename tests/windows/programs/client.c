/* A user of chubby.dll. Arguments: CELL CREDENTIALS LOCK, where - means none.
 *
 * It uses a file and a watch, then waits for LOCK on the session's event, and holds it until its
 * input ends. It prints a line at each step. */
#include <chubby.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <windows.h>

enum { PATIENCE_MS = 60000 };

#define EXPECT(condition) expect(condition, #condition)
#define OK(call) EXPECT((call) == CHUBBY_OK)

static void expect(int holds, const char *text) {
    if (!holds) {
        fprintf(stderr, "failed: %s: %s\n", text, chubby_error_detail());
        exit(1);
    }
}

static const char *optional(const char *argument) { return strcmp(argument, "-") ? argument : NULL; }

/* The event must be set exactly while there are notices. */
static chubby_notice next_notice(chubby_session *session) {
    chubby_descriptor event;
    chubby_notice notice;
    size_t count;
    OK(chubby_session_descriptor(session, &event));
    do {
        EXPECT(WaitForSingleObject(event, INFINITE) == WAIT_OBJECT_0);
        OK(chubby_drain(session, 0, &notice, 1, &count));
        EXPECT(count == 1);
    } while (notice.kind == CHUBBY_NOTICE_STATE);
    EXPECT(WaitForSingleObject(event, 0) == WAIT_TIMEOUT);
    return notice;
}

static void use_a_file(chubby_session *session) {
    static const char contents[] = "a\r\n\0\x1a\xff";
    char path[64], *data;
    size_t length;
    chubby_watcher *watcher;
    chubby_event *event;
    snprintf(path, sizeof path, "/file-%lu", GetCurrentProcessId());
    EXPECT(chubby_read(session, path, 0, &data, NULL, NULL) == CHUBBY_NOT_FOUND);
    EXPECT(strstr(chubby_error_detail(), path) != NULL);

    OK(chubby_watch(session, path, 0, 0, &watcher));
    OK(chubby_watch_notify(watcher, NULL));
    OK(chubby_write(session, path, contents, sizeof contents, NULL, 0, NULL));
    EXPECT(next_notice(session).watcher == watcher);
    OK(chubby_watch_next(watcher, 0, &event));
    EXPECT(event->kind == CHUBBY_EVENT_CREATED && strcmp(event->path, path) == 0);
    chubby_free(event);
    OK(chubby_watch_close(watcher));

    OK(chubby_read(session, path, 0, &data, &length, NULL));
    EXPECT(length == sizeof contents && memcmp(data, contents, length) == 0);
    chubby_free(data);
    OK(chubby_delete(session, path, NULL, 0));
}

static chubby_hold *await_lock(chubby_session *session, const char *path) {
    chubby_op *op;
    chubby_hold *hold;
    OK(chubby_lock_acquire_start(session, path, NULL, CHUBBY_FOREVER, &op));
    OK(chubby_op_notify(op, &op));
    EXPECT(next_notice(session).tag == &op);
    OK(chubby_op_take_hold(op, &hold));
    EXPECT(chubby_hold_valid(hold));
    EXPECT(chubby_hold_wait_invalid(hold, 20) == CHUBBY_TIMEOUT);
    return hold;
}

int main(int argc, char **argv) {
    chubby_connect_options options = CHUBBY_CONNECT_OPTIONS_INIT;
    chubby_session *session;
    char *principal;
    uint64_t token;
    EXPECT(argc == 4);
    setvbuf(stdout, NULL, _IONBF, 0);
    options.cell = optional(argv[1]);
    options.credentials = optional(argv[2]);
    options.lease_ms = options.timeout_ms = PATIENCE_MS;
    OK(chubby_connect(&options, 0, &session));
    OK(chubby_session_principal(session, &principal));
    printf("principal %s pid %lu.\n", principal, GetCurrentProcessId());
    chubby_free(principal);

    use_a_file(session);
    chubby_hold *hold = await_lock(session, argv[3]);
    OK(chubby_hold_token(hold, &token));
    printf("holding %llu.\n", (unsigned long long)token);
    while (getchar() != EOF) {
    }
    OK(chubby_hold_release(hold, 0));
    OK(chubby_close(session));
    return 0;
}
