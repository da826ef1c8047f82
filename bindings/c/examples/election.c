/* Elects one primary among any number of candidates.
 *
 *     election NAME ADDRESS
 *
 * The holder of the lock is the primary and publishes its address. The others wait in line, and
 * learn of each new primary from a watch. */
#include <chubby.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char lock_path[] = "/demo/primary";
static const char address_path[] = "/demo/address";

static const char *name, *address;
static chubby_session *session;
static chubby_watcher *watcher;

static void must(chubby_status status) {
    if (status != CHUBBY_OK) {
        fprintf(stderr, "%s: %s\n", name, chubby_error_detail());
        exit(1);
    }
}

/* Reports the published address, if it is new and another candidate's. */
static void follow_primary(void) {
    static uint64_t seen_generation;
    char *primary;
    chubby_metadata metadata;
    const chubby_status status =
        chubby_read(session, address_path, CHUBBY_FOREVER, &primary, NULL, &metadata);
    if (status == CHUBBY_NOT_FOUND)
        return;
    must(status);
    if (metadata.generation != seen_generation && strcmp(primary, address) != 0)
        printf("%s: following %s\n", name, primary);
    seen_generation = metadata.generation;
    chubby_free(primary);
}

/* Waits in line for the lock, and meanwhile follows whoever has it. */
static chubby_hold *compete(void) {
    chubby_hold *hold;
    if (chubby_lock_acquire(session, lock_path, NULL, 0, &hold) == CHUBBY_OK)
        return hold;

    chubby_op *acquiring;
    must(chubby_lock_acquire_start(session, lock_path, NULL, CHUBBY_FOREVER, &acquiring));
    must(chubby_op_notify(acquiring, NULL));
    follow_primary();
    for (;;) {
        chubby_notice notice;
        size_t count;
        must(chubby_drain(session, CHUBBY_FOREVER, &notice, 1, &count));
        if (notice.kind == CHUBBY_NOTICE_OP) {
            must(chubby_op_take_hold(acquiring, &hold));
            return hold;
        }
        if (notice.kind == CHUBBY_NOTICE_WATCH) {
            chubby_event *event;
            must(chubby_watch_next(watcher, 0, &event));
            chubby_free(event);
            follow_primary();
        }
    }
}

/* Acts as the primary for as long as the lock is certainly ours. */
static void lead(chubby_hold *hold) {
    uint64_t token;
    char *sequencer;
    must(chubby_hold_token(hold, &token));
    must(chubby_hold_sequencer(hold, &sequencer));

    /* The sequencer keeps a deposed primary from overwriting its successor's address. */
    chubby_change_options guarded = CHUBBY_CHANGE_OPTIONS_INIT;
    guarded.sequencer = sequencer;
    const chubby_status status = chubby_write(session, address_path, address, strlen(address),
                                              &guarded, CHUBBY_FOREVER, NULL);
    chubby_free(sequencer);
    if (status == CHUBBY_STALE_SEQUENCER)
        return;
    must(status);

    printf("%s: primary, token %" PRIu64 "\n", name, token);
    must(chubby_hold_wait_invalid(hold, CHUBBY_FOREVER));
    printf("%s: lost the lock\n", name);
}

int main(int argc, char **argv) {
    if (argc != 3) {
        fprintf(stderr, "usage: election NAME ADDRESS\n");
        return 64;
    }
    name = argv[1];
    address = argv[2];
    setvbuf(stdout, NULL, _IOLBF, BUFSIZ);

    must(chubby_connect(NULL, 0, &session));
    must(chubby_watch(session, address_path, 0, 0, &watcher));
    must(chubby_watch_notify(watcher, NULL));
    for (;;) {
        chubby_hold *hold = compete();
        lead(hold);
        chubby_hold_release(hold, 0);
    }
}
