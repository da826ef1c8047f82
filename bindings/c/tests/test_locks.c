/* Locks, sequencers, and the ways to lose a hold. */
#include "check.h"

static chubby_session *session, *other;

static void a_holder_excludes_and_is_listed(void) {
    chubby_lock_options options = CHUBBY_LOCK_OPTIONS_INIT;
    options.note = "first";
    options.note_length = 5;
    chubby_hold *hold, *second;
    OK(chubby_lock_acquire(session, "/l", &options, 0, &hold));
    CHECK(chubby_hold_valid(hold) && !chubby_hold_lost(hold));
    OK(chubby_hold_wait_valid(hold, 0));
    GIVES(CHUBBY_TIMEOUT, chubby_hold_wait_invalid(hold, 0));
    GIVES(CHUBBY_TIMEOUT, chubby_hold_wait_invalid(hold, 10));
    GIVES(CHUBBY_LOCK_BUSY, chubby_lock_acquire(session, "/l", NULL, 0, &second));
    GIVES(CHUBBY_LOCK_BUSY, chubby_lock_acquire(other, "/l", NULL, 20, &second));
    CHECK(second == NULL && waiters(other, "/l") == 0);

    chubby_request *list;
    size_t count;
    uint64_t id, token, next_token;
    char *principal;
    OK(chubby_hold_set_note(hold, "a\0b", 3, 0));
    OK(chubby_session_id(session, &id));
    OK(chubby_session_principal(session, &principal));
    OK(chubby_hold_token(hold, &token));
    OK(chubby_holders(other, "/l", 0, &list, &count));
    CHECK(count == 1 && list->session == id && list->token == token && !list->shared);
    CHECK(list->note_length == 3 && memcmp(list->note, "a\0b", 4) == 0);
    CHECK(list->pid == (uint32_t)getpid() && !strcmp(list->principal, principal) && *list->host);
    CHECK(llabs(list->since_unix_ms / 1000 - time(NULL)) < 3600);
    chubby_free(principal);
    chubby_free(list);

    OK(chubby_hold_release(hold, 0));
    CHECK(!chubby_hold_valid(hold));
    second = acquire(other, "/l");
    OK(chubby_hold_token(second, &next_token));
    CHECK(next_token > token);
    OK(chubby_hold_release(second, 0));
}

static void sharing_and_semaphores(void) {
    chubby_lock_options shared = CHUBBY_LOCK_OPTIONS_INIT, two = CHUBBY_LOCK_OPTIONS_INIT;
    shared.flags = CHUBBY_SHARED;
    two.limit = 2;
    chubby_hold *hold;
    for (int i = 0; i < 2; i++) {
        OK(chubby_lock_acquire(session, "/shared", &shared, 0, &hold));
        OK(chubby_lock_acquire(session, "/two", &two, 0, &hold));
    }
    GIVES(CHUBBY_LOCK_BUSY, chubby_lock_acquire(other, "/shared", NULL, 0, &hold));
    GIVES(CHUBBY_LOCK_BUSY, chubby_lock_acquire(other, "/two", &two, 0, &hold));
}

static void a_forced_release_fences_the_holder(void) {
    chubby_hold *hold = acquire(session, "/forced");
    char *sequencer;
    uint64_t token, checked, count;
    OK(chubby_hold_sequencer(hold, &sequencer));
    OK(chubby_hold_token(hold, &token));
    OK(chubby_check(other, sequencer, "/forced", CHUBBY_EXCLUSIVE, 0, &checked));
    CHECK(checked == token);
    GIVES(CHUBBY_STALE_SEQUENCER, chubby_check(other, sequencer, "/another", 0, 0, NULL));
    chubby_change_options guarded = CHUBBY_CHANGE_OPTIONS_INIT;
    guarded.sequencer = sequencer;
    OK(chubby_write(session, "/guarded", "held", 4, &guarded, 0, NULL));

    OK(chubby_force_release(other, "/forced", 0, &count));
    CHECK(count == 1);
    const chubby_step step = {.kind = CHUBBY_STEP_DELETE, .path = "/guarded", .options = &guarded};
    GIVES(CHUBBY_STALE_SEQUENCER, chubby_write(session, "/guarded", "late", 4, &guarded, 0, NULL));
    GIVES(CHUBBY_STALE_SEQUENCER, chubby_delete(session, "/guarded", &guarded, 0));
    GIVES(CHUBBY_STALE_SEQUENCER, chubby_transaction(session, &step, 1, 0, NULL));
    CHECK(contains(other, "/guarded", "held"));
    OK(chubby_hold_wait_invalid(hold, PATIENCE_MS));
    CHECK(!chubby_hold_valid(hold) && chubby_hold_lost(hold));
    GIVES(CHUBBY_LOCK_LOST, chubby_hold_wait_valid(hold, PATIENCE_MS));
    GIVES(CHUBBY_LOCK_LOST, chubby_hold_release(hold, 0));
    chubby_free(sequencer);
}

static void expiry_reaches_every_part_of_a_session(void) {
    chubby_session *expiring = connect_with(5000, 0);
    chubby_hold *hold = acquire(expiring, "/expired");
    chubby_watcher *watcher;
    uint64_t id;
    OK(chubby_watch(expiring, "/quiet", 0, 0, &watcher));
    OK(chubby_session_id(expiring, &id));
    OK(chubby_expire_session(other, id, 0));

    chubby_notice notice;
    size_t count;
    do {
        OK(chubby_drain(expiring, PATIENCE_MS, &notice, 1, &count));
        CHECK(count == 1 && notice.kind == CHUBBY_NOTICE_STATE);
    } while (notice.state != CHUBBY_STATE_EXPIRED);
    chubby_state state;
    OK(chubby_session_state(expiring, &state));
    CHECK(state == CHUBBY_STATE_EXPIRED && chubby_hold_lost(hold));

    chubby_event *event;
    chubby_status status;
    while ((status = chubby_watch_next(watcher, PATIENCE_MS, &event)) == CHUBBY_OK)
        chubby_free(event);
    GIVES(CHUBBY_SESSION_EXPIRED, status);
    GIVES(CHUBBY_SESSION_EXPIRED, chubby_mkdir(expiring, "/late", 0));
    OK(chubby_close(expiring));
}

int main(void) {
    session = new_session();
    other = new_session();
    a_holder_excludes_and_is_listed();
    sharing_and_semaphores();
    a_forced_release_fences_the_holder();
    expiry_reaches_every_part_of_a_session();
    OK(chubby_close(session));
    CHECK(holders(other, "/shared") == 0);
    OK(chubby_close(other));
    return 0;
}
