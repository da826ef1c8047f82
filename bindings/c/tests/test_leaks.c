/* A million calls leave nothing behind: in C's heap, in Go's, or among handles and goroutines. */
#include "check.h"

#include "call.h"

#include <dirent.h>

typedef chubby_status (*entry_point)(struct call *);
entry_point chubby_private_runtime(const char *version);
size_t __sanitizer_get_current_allocated_bytes(void);

enum { CALLS = 1000000, CHEAP_CALLS_A_ROUND = 10000, SLACK_BYTES = 512 * 1024 };

static chubby_session *session;
static chubby_hold *held;

static struct usage go_usage(void) {
    struct usage usage;
    struct call call = {.verb = VERB_COUNT_USAGE, .args = &usage};
    OK(chubby_private_runtime(CHUBBY_VERSION CHUBBY_LAYOUT)(&call));
    return usage;
}

static int open_descriptors(void) {
    int count = 0;
    DIR *fds = opendir("/proc/self/fd");
    while (readdir(fds))
        count++;
    closedir(fds);
    return count;
}

/* Ten calls that need no answer from the cell. */
static void cheap_calls(void) {
    char *text;
    chubby_op *op;
    CHECK(contains(session, "/file", "contents"));
    CHECK(!exists(session, "/missing"));
    CHECK(chubby_hold_valid(held));
    OK(chubby_hold_sequencer(held, &text));
    chubby_free(text);
    GIVES(CHUBBY_INVALID_ARGUMENT, chubby_mkdir(session, NULL, 0));
    OK(chubby_read_start(session, "/file", 0, &op));
    OK(chubby_op_notify(op, NULL));
    OK(chubby_op_free(op));
    GIVES(CHUBBY_CLOSED, chubby_op_free(op));
}

/* Makes one of everything, closes some, and leaves the rest to the session's end. */
static void a_session_of_everything(void) {
    chubby_session *brief = new_session();
    chubby_descriptor descriptor;
    chubby_watcher *watcher;
    chubby_follower *follower;
    chubby_handle *handle;
    chubby_event *event;
    OK(chubby_session_descriptor(brief, &descriptor));
    OK(chubby_watch(brief, "/quiet", 0, 0, &watcher));
    OK(chubby_follow(brief, "/file", 0, &follower));
    OK(chubby_open(brief, "/file", 0, &handle));
    acquire(brief, "/brief");

    OK(chubby_watch(session, "/quiet", 0, 0, &watcher));
    GIVES(CHUBBY_TIMEOUT, chubby_watch_next(watcher, 1, &event));
    OK(chubby_watch_close(watcher));
    OK(chubby_follow(session, "/file", 0, &follower));
    OK(chubby_follow_close(follower));
    OK(chubby_create(session, "/ephemeral", "", 0, CHUBBY_EPHEMERAL, 0, &handle));
    OK(chubby_handle_close(handle, 0));
    OK(chubby_close(brief));
    OK(chubby_hold_release(acquire(session, "/brief"), 0));
}

/* The same for a client. */
static void a_client_of_everything(void) {
    chubby_session *client, *current;
    chubby_follower *follower;
    chubby_registration *registration;
    chubby_ticket *ticket;
    chubby_campaign *campaign;
    chubby_hold *hold;
    OK(chubby_client_open(NULL, &client));
    OK(chubby_client_session(client, PATIENCE_MS, &current));
    OK(chubby_follow_lock(client, "/held", 0, &follower));
    OK(chubby_follow_tree(client, "/file", 0, &follower));
    OK(chubby_register(client, "/listed", "", 0, 0, &registration));
    OK(chubby_lock_request(client, "/held", NULL, 0, &ticket));
    OK(chubby_campaign_open(client, "/held", NULL, &campaign));
    CHECK(chubby_transient(chubby_campaign_next(campaign, 0, &hold)));
    OK(chubby_close(client));
    OK(chubby_close(current));
}

static void run(int calls) {
    for (int made = 0; made < calls; made += CHEAP_CALLS_A_ROUND) {
        for (int i = 0; i < CHEAP_CALLS_A_ROUND / 10; i++)
            cheap_calls();
        a_session_of_everything();
        if (made % (5 * CHEAP_CALLS_A_ROUND) == 0)
            a_client_of_everything();
    }
}

int main(void) {
    session = new_session();
    held = acquire(session, "/held");
    put(session, "/file", "contents");
    run(2 * CHEAP_CALLS_A_ROUND);
    const struct usage before = go_usage();
    const size_t c_bytes = __sanitizer_get_current_allocated_bytes();
    const int descriptors = open_descriptors();

    run(CALLS);
    EVENTUALLY(go_usage().objects <= before.objects && open_descriptors() <= descriptors);
    CHECK(go_usage().heap_bytes < before.heap_bytes + SLACK_BYTES);
    CHECK(__sanitizer_get_current_allocated_bytes() < c_bytes + SLACK_BYTES);
    OK(chubby_close(session));
    return 0;
}
