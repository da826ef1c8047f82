/* A client that speaks the line protocol of tests/faults/history, one request at a time. */
#define _GNU_SOURCE
#include <chubby.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

static struct {
    char verb[16], path[256], value[64], sequencer[512];
    int64_t timeout_ms, number, limit, delay_ms;
} request;

static struct {
    uint64_t result;
    char *text; /* from the library */
    const char *word;
    char **items;
} reply;

static chubby_session *session;
static chubby_hold *hold;

static int64_t now_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_BOOTTIME, &now);
    return now.tv_sec * INT64_C(1000000000) + now.tv_nsec;
}

static int is(const char *verb) { return strcmp(request.verb, verb) == 0; }

static chubby_status do_connect(void) {
    chubby_connect_options options = CHUBBY_CONNECT_OPTIONS_INIT;
    options.flags = strcmp(request.value, "cached") == 0 ? 0 : CHUBBY_NO_CACHE;
    options.lease_ms = request.number;
    options.timeout_ms = 2000;
    chubby_status status = chubby_connect(&options, request.timeout_ms, &session);
    return status ? status : chubby_session_id(session, &reply.result);
}

static chubby_status do_state(void) {
    static const char *const names[] = {"safe", "jeopardy", "expired", "closed"};
    chubby_state state = CHUBBY_STATE_CLOSED;
    chubby_status status = chubby_session_state(session, &state);
    reply.word = names[state];
    return status;
}

static chubby_status do_file(void) {
    chubby_change_options options = CHUBBY_CHANGE_OPTIONS_INIT;
    chubby_metadata metadata = {0};
    chubby_status status;
    if (is("read")) {
        status = chubby_read(session, request.path, request.timeout_ms, &reply.text, NULL, &metadata);
    } else if (is("delete")) {
        options.flags = CHUBBY_RECURSIVE;
        status = chubby_delete(session, request.path, &options, request.timeout_ms);
    } else {
        options.flags = request.number < 0 ? 0 : CHUBBY_IF_GENERATION;
        options.if_generation = request.number < 0 ? 0 : (uint64_t)request.number;
        options.sequencer = strcmp(request.sequencer, "-") == 0 ? NULL : request.sequencer;
        status = chubby_write(session, request.path, request.value, strlen(request.value), &options,
                              request.timeout_ms, &metadata);
    }
    reply.result = metadata.generation;
    return status;
}

static chubby_status do_lock(void) {
    chubby_lock_options options = CHUBBY_LOCK_OPTIONS_INIT;
    options.flags = request.limit ? CHUBBY_SHARED : 0;
    options.limit = request.limit > 0 ? request.limit : 0;
    options.note = request.value;
    options.note_length = strlen(request.value);
    options.lock_delay_ms = request.delay_ms;
    chubby_status status = chubby_lock_acquire(session, request.path, &options, request.timeout_ms, &hold);
    if (!status) status = chubby_hold_token(hold, &reply.result);
    return status ? status : chubby_hold_sequencer(hold, &reply.text);
}

static chubby_status run(void) {
    if (is("connect")) return do_connect();
    if (is("close")) return chubby_close(session);
    if (is("state")) return do_state();
    if (is("read") || is("write") || is("delete")) return do_file();
    if (is("list")) return chubby_list(session, request.path, request.timeout_ms, &reply.items, NULL);
    if (is("lock")) return do_lock();
    if (is("valid")) return chubby_hold_valid(hold) ? CHUBBY_OK : CHUBBY_LOCK_LOST;
    if (is("release")) return chubby_hold_release(hold, request.timeout_ms);
    if (is("check")) return chubby_check(session, request.sequencer, NULL, 0, request.timeout_ms, NULL);
    return CHUBBY_INVALID_ARGUMENT;
}

int main(void) {
    long number;
    while (scanf("%ld %15s %" SCNd64 " %255s %63s %" SCNd64 " %511s %" SCNd64 " %" SCNd64, &number,
                 request.verb, &request.timeout_ms, request.path, request.value, &request.number,
                 request.sequencer, &request.limit, &request.delay_ms) == 9) {
        memset(&reply, 0, sizeof reply);
        reply.word = "-";
        int64_t begin = now_ns();
        chubby_status status = run();
        printf("%ld %" PRId64 " %" PRId64 " %d %" PRIu64 " %s", number, begin, now_ns(), (int)status,
               reply.result, reply.text ? reply.text : reply.word);
        for (char **item = reply.items; item && *item; item++) printf(" %s", *item);
        putchar('\n');
        fflush(stdout);
        chubby_free(reply.text);
        chubby_free(reply.items);
    }
    return EXIT_SUCCESS;
}
