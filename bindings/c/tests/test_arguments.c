/* Mistakes in a program are statuses, and change nothing. */
#include "check.h"

#define INVALID(call) GIVES(CHUBBY_INVALID_ARGUMENT, call)

static chubby_session *session;

static void null_and_foreign_handles(void) {
    chubby_hold *hold;
    INVALID(chubby_mkdir(NULL, "/a", 0));
    INVALID(chubby_lock_acquire((chubby_session *)&hold, "/a", NULL, 0, &hold));
    INVALID(chubby_op_wait(NULL, CHUBBY_FOREVER));
    CHECK(!chubby_hold_valid(NULL) && chubby_hold_lost(NULL));
    OK(chubby_close(NULL));
    OK(chubby_op_free(NULL));
    OK(chubby_hold_release(NULL, 0));
    OK(chubby_handle_close(NULL, 0));
    OK(chubby_watch_close(NULL));
    OK(chubby_follow_close(NULL));
    chubby_free(NULL);
}

static void the_environment_is_read_at_each_connect(void) {
    char *cell = strdup(getenv("CHUBBY_CELL")), missing[512];
    snprintf(missing, sizeof missing, "%s.missing", cell);
    setenv("CHUBBY_CELL", missing, 1);
    chubby_session *second;
    GIVES(CHUBBY_UNAVAILABLE, chubby_connect(NULL, 200, &second));
    CHECK(second == NULL && strstr(chubby_error_detail(), ".missing"));

    chubby_connect_options options = CHUBBY_CONNECT_OPTIONS_INIT;
    options.cell = "";
    GIVES(CHUBBY_INVALID_ARGUMENT, chubby_connect(&options, PATIENCE_MS, &second));
    options.cell = cell;
    options.credentials = "";
    GIVES(CHUBBY_INVALID_ARGUMENT, chubby_connect(&options, PATIENCE_MS, &second));
    options.credentials = NULL;
    OK(chubby_connect(&options, PATIENCE_MS, &second));
    OK(chubby_close(second));

    chubby_op *op;
    OK(chubby_connect_start(NULL, CHUBBY_FOREVER, &second, &op));
    GIVES(CHUBBY_UNAVAILABLE, chubby_mkdir(second, "/a", 0));
    OK(chubby_close(second));
    CHECK(chubby_op_take(op) != CHUBBY_OK);
    GIVES(CHUBBY_CLOSED, chubby_op_free(op));
    setenv("CHUBBY_CELL", cell, 1);
    free(cell);
}

static void stale_handles(void) {
    chubby_session *closed = new_session();
    chubby_hold *released = acquire(closed, "/s");
    chubby_watcher *watcher;
    chubby_handle *handle;
    chubby_event *event;
    OK(chubby_hold_release(released, 0));
    chubby_hold *hold = acquire(closed, "/s");
    GIVES(CHUBBY_CLOSED, chubby_hold_release(released, 0));
    INVALID(chubby_watch_close((chubby_watcher *)hold));
    CHECK(chubby_hold_valid(hold));

    OK(chubby_watch(closed, "/s", 0, 0, &watcher));
    OK(chubby_create(closed, "/s", NULL, 0, 0, 0, &handle));
    OK(chubby_close(closed));
    GIVES(CHUBBY_CLOSED, chubby_close(closed));
    GIVES(CHUBBY_CLOSED, chubby_mkdir(closed, "/a", 0));
    GIVES(CHUBBY_CLOSED, chubby_hold_release(hold, 0));
    GIVES(CHUBBY_CLOSED, chubby_handle_close(handle, 0));
    GIVES(CHUBBY_CLOSED, chubby_watch_next(watcher, CHUBBY_FOREVER, &event));
}

static void bad_values(void) {
    char *data;
    chubby_handle *handle;
    chubby_hold *hold = acquire(session, "/kept");
    INVALID(chubby_connect(NULL, 0, NULL));
    INVALID(chubby_read(session, NULL, 0, &data, NULL, NULL));
    INVALID(chubby_read(session, "relative", 0, &data, NULL, NULL));
    INVALID(chubby_read(session, "/\xff", 0, &data, NULL, NULL));
    INVALID(chubby_read(session, "/a", 0, NULL, NULL, NULL));
    INVALID(chubby_write(session, "/a", NULL, 1, NULL, 0, NULL));
    INVALID(chubby_mkdir(session, "/a", -2));
    INVALID(chubby_mkdir_start(session, "/a", 0, NULL));
    INVALID(chubby_create(session, "/a", "", 0, CHUBBY_SHARED, 0, &handle));
    INVALID(chubby_create(session, "/a", "", 0, 0, 0, NULL));
    INVALID(chubby_lock_acquire(session, "/a", NULL, 0, NULL));
    INVALID(chubby_transaction(session, &(chubby_step){.path = "/a"}, 1, 0, NULL));
    INVALID(chubby_set_acl(session, "/a", NULL, 0));
    INVALID(chubby_hold_release(hold, -2));
    GIVES(CHUBBY_LIMIT_EXCEEDED, chubby_write(session, "/a", "", SIZE_MAX, NULL, 0, NULL));
    CHECK(chubby_hold_valid(hold) && !exists(session, "/a") && holders(session, "/a") == 0);
    OK(chubby_mkdir(session, "/patient", INT64_MAX));
}

static void a_guard_is_never_dropped(void) {
    chubby_change_options empty = CHUBBY_CHANGE_OPTIONS_INIT, unflagged = empty;
    empty.sequencer = "";
    unflagged.if_generation = 7;
    INVALID(chubby_write(session, "/a", "", 0, &empty, 0, NULL));
    INVALID(chubby_write(session, "/a", "", 0, &unflagged, 0, NULL));
    INVALID(chubby_write(session, "/a", "", 0, &(chubby_change_options){0}, 0, NULL));
    CHECK(strstr(chubby_error_detail(), "_INIT"));

    struct {
        chubby_change_options known;
        uint64_t added;
    } newer = {CHUBBY_CHANGE_OPTIONS_INIT, 1};
    newer.known.size = sizeof newer;
    INVALID(chubby_write(session, "/a", "", 0, &newer.known, 0, NULL));
    CHECK(!exists(session, "/a"));
    newer.added = 0;
    OK(chubby_write(session, "/a", "", 0, &newer.known, 0, NULL));
}

static void *fail_elsewhere(void *unused) {
    CHECK(!strcmp(chubby_error_detail(), ""));
    GIVES(CHUBBY_NOT_FOUND, chubby_stat(session, "/theirs", 0, NULL));
    return unused;
}

static void each_thread_has_its_own_detail(void) {
    GIVES(CHUBBY_NOT_FOUND, chubby_stat(session, "/mine", 0, NULL));
    join(spawn(fail_elsewhere, NULL));
    put(session, "/fine", "");
    CHECK(strstr(chubby_error_detail(), "/mine"));
}

int main(void) {
    null_and_foreign_handles();
    session = new_session();
    null_and_foreign_handles();
    the_environment_is_read_at_each_connect();
    stale_handles();
    bad_values();
    a_guard_is_never_dropped();
    each_thread_has_its_own_detail();
    OK(chubby_close(session));
    return 0;
}
