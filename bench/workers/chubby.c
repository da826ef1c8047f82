/* Times one kind of call through libchubby. */
#include <chubby.h>

#include "timing.h"

enum { STEP_BYTES = 100, PATH_BYTES = 64 };

static chubby_session *session;
static chubby_watcher *watcher;
static chubby_step *steps;
static char *data;

static void must(chubby_status status) {
    if (status != CHUBBY_OK) require(0, chubby_error_detail());
}

static chubby_session *open_session(uint32_t flags) {
    chubby_connect_options options = CHUBBY_CONNECT_OPTIONS_INIT;
    chubby_session *opened;
    options.cell = address;
    options.flags = flags;
    must(chubby_connect(&options, 0, &opened));
    return opened;
}

static void connect_and_close(void) { must(chubby_close(open_session(0))); }

static void lock(void) {
    chubby_hold *hold;
    must(chubby_lock_acquire(session, path, NULL, CHUBBY_FOREVER, &hold));
    must(chubby_hold_release(hold, 0));
}

static void write_file(void) { must(chubby_write(session, path, data, size, NULL, 0, NULL)); }

static void read_file(void) {
    char *contents;
    size_t length;
    must(chubby_read(session, path, 0, &contents, &length, NULL));
    require(length == size && contents[size - 1] == 'x', "read other contents");
    chubby_free(contents);
}

static void read_into_buffer(void) {
    chubby_metadata metadata;
    if (chubby_read_cached(session, path, data, size, &metadata) != CHUBBY_OK) read_file();
    else require(metadata.size == size, "read other contents");
}

static void transaction(void) { must(chubby_transaction(session, steps, size, 0, NULL)); }

static void list(void) {
    char **names;
    size_t count;
    must(chubby_list(session, path, 0, &names, &count));
    require(count == size, "the listing is incomplete");
    chubby_free(names);
}

static void watch(void) {
    chubby_event *event;
    if (!watcher) must(chubby_watch(session, path, 0, 0, &watcher));
    write_file();
    must(chubby_watch_next(watcher, CHUBBY_FOREVER, &event));
    require(event->kind == CHUBBY_EVENT_CHANGED, "the event is not a change");
    chubby_free(event);
}

static void make_steps(void) {
    char *paths = calloc(size, PATH_BYTES);
    steps = calloc(size, sizeof *steps);
    require(paths && steps, "out of memory");
    for (size_t i = 0; i < size; i++, paths += PATH_BYTES) {
        snprintf(paths, PATH_BYTES, "%s/%zu", path, i);
        steps[i] = (chubby_step){CHUBBY_STEP_WRITE, paths, data, STEP_BYTES, NULL};
    }
}

#include "client.h"

int main(int argc, char **argv) {
    static const struct {
        const char *op;
        void (*call)(void);
        uint32_t flags;
    } calls[] = {
        {"connect", connect_and_close, 0}, {"lock", lock, 0},
        {"write", write_file, 0},          {"watch", watch, 0},
        {"read", read_file, 0},            {"fetch", read_file, CHUBBY_NO_CACHE},
        {"transaction", transaction, 0},   {"list", list, CHUBBY_NO_CACHE},
        {"buffer-read", read_into_buffer, 0},
        {"client-open", first_call, 0},    {"client-read", read_file, 0},
        {"client-request", request, 0},    {"client-campaign", term, 0},
        {"client-cancel", cancel, 0},      {"client-linger", linger, 0},
        {"client-register", register_and_close, 0}, {"client-set", set_registration, 0},
        {"client-sequential", sequential, 0}, {"client-follow", follow, 0},
        {"client-follow-lock", follow_lock, 0}, {"client-tree", read_tree, 0},
        {"client-check-tree", check_tree, 0}, {"client-follow-tree", follow_tree, 0},
    };
    parse(argc, argv);
    data = malloc(size + STEP_BYTES);
    require(data != NULL, "out of memory");
    memset(data, 'x', size + STEP_BYTES);
    for (size_t i = 0; i < sizeof calls / sizeof *calls; i++) {
        if (strcmp(op, calls[i].op) != 0) continue;
        if (calls[i].call == transaction) make_steps();
        session = strncmp(op, "client-", 7) == 0 ? open_client() : open_session(calls[i].flags);
        repeat(calls[i].call);
        return chubby_close(session) != CHUBBY_OK;
    }
    require(0, "unknown operation");
}
