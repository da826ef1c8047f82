/* Stands in for the Go half of the library, with a signal table that a later Go might have.
 * test_runtime.py links it with the C half. CHANGE says what differs from today's table. */
#include "check.h"

#include "call.h"

enum { NONE, ADDED_FIELD, SWAPPED_FIELDS, MOVED_ENTRIES, SHARED_FLAG, LOST_FLAG, OTHER_NAME };
#ifndef CHANGE
#define CHANGE NONE
#endif

enum { NOTIFY = 1, PANIC = 8, UNBLOCK = 128, SIGNALS = 65 };

uint64_t go_signal_table[4 * (SIGNALS + 1)];
static int runtime_was_started;

void go_runtime_main(int argc, uintptr_t *argv);
void go_runtime_main(int argc, uintptr_t *argv) { runtime_was_started = argc == 1 && argv[0]; }

chubby_status chubby_go_call(struct call *call);
chubby_status chubby_go_call(struct call *call) {
    return call->verb == VERB_CONNECT ? CHUBBY_UNAVAILABLE : CHUBBY_CLOSED;
}

static uint64_t *entry(int number) {
    return &go_signal_table[(CHANGE == ADDED_FIELD ? 4 : 3) * (number + (CHANGE == MOVED_ENTRIES))];
}

static void describe(int number, uint64_t flags, const char *name) {
    entry(number)[CHANGE == SWAPPED_FIELDS ? 2 : 0] = flags;
    entry(number)[CHANGE == SWAPPED_FIELDS ? 0 : 1] = (uintptr_t)name;
    entry(number)[CHANGE == SWAPPED_FIELDS ? 1 : 2] = strlen(name);
}

int main(void) {
    const uint64_t shared = CHANGE == SHARED_FLAG ? 512 : 0;
    describe(SIGINT, NOTIFY, "SIGINT: interrupt");
    describe(SIGSEGV, PANIC | UNBLOCK | shared, "SIGSEGV: segmentation violation");
    describe(SIGCHLD, NOTIFY | UNBLOCK | shared, "SIGCHLD: child status has changed");
    describe(SIGPROF, CHANGE == LOST_FLAG ? NOTIFY : UNBLOCK, "SIGPROF: profiling alarm clock");
    describe(34, UNBLOCK, CHANGE == OTHER_NAME ? "signal 35" : "signal 34");
    static uint64_t before[sizeof go_signal_table / sizeof *go_signal_table];
    memcpy(before, go_signal_table, sizeof before);

    chubby_session *session;
    if (CHANGE == NONE) {
        GIVES(CHUBBY_UNAVAILABLE, chubby_connect(NULL, 0, &session));
        CHECK(runtime_was_started && *entry(SIGCHLD) == NOTIFY && *entry(SIGSEGV) & UNBLOCK);
        return 0;
    }
    for (int attempt = 0; attempt < 2; attempt++) {
        GIVES(CHUBBY_INTERNAL, chubby_connect(NULL, 0, &session));
        CHECK(session == NULL && strstr(chubby_error_detail(), "version of Go"));
    }
    CHECK(!runtime_was_started && memcmp(before, go_signal_table, sizeof before) == 0);
    return 0;
}
