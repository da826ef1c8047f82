/* The C driver's calls that the released library lacks. driver.c includes this after its own helpers. */

static chubby_status open_client(request *q, struct object *made) {
    const chubby_connect_options options = connect_options(&q->call);
    return chubby_client_open(&options, &made->session);
}

static chubby_status current_session(request *q, struct object *on, struct object *made) {
    uint64_t id;
    TRY(chubby_client_session(on->session, timeout_ms(q), &made->session));
    TRY(chubby_session_id(made->session, &id));
    put_number(q, "session", id);
    return CHUBBY_OK;
}

static chubby_status describe(request *q, struct object *on) {
    chubby_details details;
    TRY(chubby_describe(on->session, text(&q->call, "path"), timeout_ms(q), NULL, &details));
    put_metadata(q, &details.metadata);
    put_number(q, "modified", (uint64_t)details.modified_unix_ms / 1000);
    put(q, "modified_by", details.modified_by);
    put_number(q, "owner", details.owner);
    return CHUBBY_OK;
}

static chubby_status get_tree(request *q, struct object *on) {
    chubby_tree *tree;
    int stale = 0;
    TRY(on->follower ? chubby_follow_nodes(on->follower, 0, &tree, &stale)
                     : chubby_read_tree(on->session, text(&q->call, "path"), timeout_ms(q), &tree));
    put_flag(q, "stale", stale);
    put_number(q, "revision", tree->revision);
    put_number(q, "nodes", tree->count);
    for (const chubby_node *node = tree->nodes; node < tree->nodes + tree->count; node++) {
        if (node->details.metadata.is_dir) continue;
        put(q, "path", node->path);
        put_bytes(q, "data", node->data, node->details.metadata.size);
    }
    chubby_free(tree);
    return CHUBBY_OK;
}

static chubby_status followed_holders(request *q, struct object *on) {
    chubby_request *requests;
    size_t count;
    int stale;
    TRY(chubby_follow_holders(on->follower, &requests, &count, &stale));
    put_flag(q, "stale", stale);
    put_number(q, "count", count);
    for (size_t i = 0; i < count; i++) put_request(q, &requests[i]);
    chubby_free(requests);
    return CHUBBY_OK;
}

static chubby_status wait_for_change(request *q, struct object *on) {
    uint64_t version;
    TRY(chubby_follow_wait(on->follower, 1 + on->changes_seen, wait_ms(q), &version));
    on->changes_seen = version - 1;
    return CHUBBY_OK;
}

static chubby_status wait_in_line(request *q, struct object *on, struct object *made) {
    const chubby_status status = on->ticket ? chubby_ticket_wait(on->ticket, wait_ms(q), &made->hold)
                                            : chubby_campaign_next(on->campaign, wait_ms(q), &made->hold);
    TRY(chubby_transient(status) ? CHUBBY_TIMEOUT : status);
    return put_hold(q, made->hold);
}

/* The calls whose results need a line or two. Sets *known to 0 for any other. */
static chubby_status unreleased_query(request *q, struct object *on, int *known) {
    const arguments *a = &q->call;
    int yes;
    int64_t ms = 0;
    char *path;
    if (is(a, "handle.path")) {
        TRY(chubby_handle_path(on->handle, &path));
        put(q, "path", path);
        chubby_free(path);
    } else if (is(a, "registration.listed")) {
        TRY(chubby_registration_listed(on->registration, &yes));
        put_flag(q, "listed", yes);
    } else if (is(a, "lockrequest.withdraw")) {
        TRY(chubby_ticket_cancel(on->ticket, &yes));
        put_flag(q, "in_time", yes);
    } else if (is(a, "hold.state")) {
        put_flag(q, "valid", chubby_hold_valid(on->hold));
        put_flag(q, "lost", chubby_hold_lost(on->hold));
        chubby_hold_remaining(on->hold, &ms);
        put_number(q, "remaining_ns", (uint64_t)ms * 1000000);
    } else {
        *known = 0;
    }
    return CHUBBY_OK;
}

static chubby_status perform_unreleased(request *q, struct object *on, struct object *made, int *known) {
    const arguments *a = &q->call;
    const char *path = text(a, "path");
    const field data = get(a, "data");
    const chubby_lock_options lock = lock_options(a);
    const int64_t ms = timeout_ms(q);
    if (is(a, "client")) return opens(q, "session", open_client(q, made));
    if (is(a, "session.session")) return opens(q, "session", current_session(q, on, made));
    if (is(a, "session.describe")) return describe(q, on);
    if (is(a, "session.read_tree") || is(a, "treefollower.get")) return get_tree(q, on);
    if (is(a, "session.register"))
        return opens(q, "registration", chubby_register(on->session, path, data.value, data.length, ms, &made->registration));
    if (is(a, "registration.set")) return chubby_registration_set(on->registration, data.value, data.length, ms);
    if (is(a, "registration.close")) return chubby_registration_close(on->registration, ms);
    if (is(a, "session.request"))
        return opens(q, "lockrequest", chubby_lock_request(on->session, path, &lock, ms, &made->ticket));
    if (is(a, "handle.request")) return opens(q, "lockrequest", chubby_handle_request(on->handle, &lock, ms, &made->ticket));
    if (is(a, "session.campaign")) return opens(q, "campaign", chubby_campaign_open(on->session, path, &lock, &made->campaign));
    if (is(a, "lockrequest.wait") || is(a, "campaign.next")) return opens(q, "hold", wait_in_line(q, on, made));
    if (is(a, "campaign.close")) return chubby_campaign_close(on->campaign, ms);
    if (is(a, "session.follow_lock")) return opens(q, "lockfollower", chubby_follow_lock(on->session, path, ms, &made->follower));
    if (is(a, "session.follow_tree")) return opens(q, "treefollower", chubby_follow_tree(on->session, path, ms, &made->follower));
    if (is(a, "lockfollower.get")) return followed_holders(q, on);
    if (is(a, "follower.wait") || is(a, "lockfollower.wait") || is(a, "treefollower.wait")) return wait_for_change(q, on);
    if (is(a, "lockfollower.close") || is(a, "treefollower.close")) return chubby_follow_close(on->follower);
    return unreleased_query(q, on, known);
}
