/* The operations of chubby.c that go through a client. session is that client. */

static chubby_follower *follower;
static uint64_t seen = 1;
static char child[PATH_BYTES];

static chubby_session *open_client(void) {
    chubby_connect_options options = CHUBBY_CONNECT_OPTIONS_INIT;
    chubby_session *opened;
    options.cell = address;
    snprintf(child, sizeof child, "%s/0", path);
    must(chubby_client_open(&options, &opened));
    return opened;
}

static void first_call(void) {
    chubby_session *brief = open_client();
    chubby_request *holders;
    size_t count;
    must(chubby_holders(brief, path, 0, &holders, &count));
    chubby_free(holders);
    must(chubby_close(brief));
}

static void request(void) {
    chubby_ticket *ticket;
    chubby_hold *hold;
    must(chubby_lock_request(session, path, NULL, 0, &ticket));
    must(chubby_ticket_wait(ticket, CHUBBY_FOREVER, &hold));
    must(chubby_ticket_close(ticket));
    must(chubby_hold_release(hold, 0));
}

static void cancel(void) {
    static chubby_hold *in_the_way;
    chubby_ticket *ticket;
    chubby_request *waiters;
    size_t count;
    if (!in_the_way) must(chubby_lock_acquire(session, path, NULL, CHUBBY_FOREVER, &in_the_way));
    must(chubby_lock_request(session, path, NULL, 0, &ticket));
    must(chubby_ticket_cancel(ticket, NULL));
    must(chubby_ticket_close(ticket));
    must(chubby_waiters(session, path, 0, &waiters, &count));
    require(count == 0, "a cancelled request is in the queue");
    chubby_free(waiters);
}

static void linger(void) {
    chubby_lock_options options = CHUBBY_LOCK_OPTIONS_INIT;
    chubby_hold *hold;
    int64_t ms;
    options.flags = CHUBBY_LINGER;
    must(chubby_lock_acquire(session, path, &options, CHUBBY_FOREVER, &hold));
    must(chubby_hold_remaining(hold, &ms));
    require(ms > 0, "a new hold has no time left");
    must(chubby_hold_release(hold, 0));
}

static void term(void) {
    static chubby_campaign *campaign;
    chubby_hold *hold;
    if (!campaign) must(chubby_campaign_open(session, path, NULL, &campaign));
    must(chubby_campaign_next(campaign, CHUBBY_FOREVER, &hold));
    must(chubby_hold_release(hold, 0));
}

static void register_and_close(void) {
    chubby_registration *registration;
    must(chubby_register(session, child, data, size, 0, &registration));
    must(chubby_registration_close(registration, 0));
}

static void set_registration(void) {
    static chubby_registration *registration;
    if (!registration) must(chubby_register(session, child, "", 0, 0, &registration));
    must(chubby_registration_set(registration, data, size, 0));
}

static void sequential(void) {
    chubby_handle *handle;
    must(chubby_create(session, child, data, size, CHUBBY_EPHEMERAL | CHUBBY_SEQUENTIAL, 0, &handle));
    must(chubby_handle_close(handle, 0));
}

static void follow(void) {
    char *contents;
    if (!follower) must(chubby_follow(session, path, 0, &follower));
    write_file();
    must(chubby_follow_wait(follower, seen, CHUBBY_FOREVER, &seen));
    must(chubby_follow_get(follower, &contents, NULL, NULL, NULL));
    chubby_free(contents);
}

static void follow_lock(void) {
    static chubby_hold *hold;
    chubby_request *holders;
    size_t count;
    const uint64_t note = seen;
    if (!hold) must(chubby_lock_acquire(session, path, NULL, CHUBBY_FOREVER, &hold));
    if (!follower) must(chubby_follow_lock(session, path, 0, &follower));
    must(chubby_hold_set_note(hold, &note, sizeof note, 0));
    must(chubby_follow_wait(follower, seen, CHUBBY_FOREVER, &seen));
    must(chubby_follow_holders(follower, &holders, &count, NULL));
    require(count == 1 && memcmp(holders->note, &note, sizeof note) == 0, "the follower is behind");
    chubby_free(holders);
}

/* Frees a tree, which must have so many nodes, and gives its revision. */
static uint64_t revision_of(chubby_tree *tree, size_t nodes) {
    const uint64_t revision = tree->revision;
    require(tree->count == nodes, "the tree has other nodes");
    chubby_free(tree);
    return revision;
}

static uint64_t read_revision(void) {
    chubby_tree *tree;
    must(chubby_read_tree(session, path, 0, &tree));
    return revision_of(tree, size + 1);
}

static void read_tree(void) { read_revision(); }

static void check_tree(void) {
    static chubby_change_options options = {sizeof options, CHUBBY_IF_GENERATION, 0, NULL};
    const chubby_step step = {CHUBBY_STEP_CHECK_TREE, path, NULL, 0, &options};
    if (!options.if_generation) options.if_generation = read_revision();
    must(chubby_transaction(session, &step, 1, 0, NULL));
}

static void follow_tree(void) {
    static uint64_t revision;
    chubby_tree *tree;
    if (!follower) {
        must(chubby_follow_tree(session, path, 0, &follower));
        must(chubby_follow_nodes(follower, 0, &tree, NULL));
        revision = revision_of(tree, size + 1);
    }
    must(chubby_write(session, child, data, STEP_BYTES, NULL, 0, NULL));
    must(chubby_follow_wait(follower, seen, CHUBBY_FOREVER, &seen));
    must(chubby_follow_nodes(follower, revision, &tree, NULL));
    revision = revision_of(tree, 1);
}
