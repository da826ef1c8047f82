/* Files, directories, transactions, access lists, handles and the cache. */
#include "check.h"

static chubby_session *session, *other;

static void bytes_and_metadata_round_trip(void) {
    chubby_metadata written, read;
    char *data;
    size_t length;
    OK(chubby_write(session, "/f/bytes", "a\0b", 3, NULL, 0, &written));
    OK(chubby_read(other, "/f/bytes", CHUBBY_FOREVER, &data, &length, &read));
    CHECK(length == 3 && memcmp(data, "a\0b", 4) == 0);
    CHECK(read.size == 3 && !read.is_dir && !read.ephemeral && read.instance == written.instance);
    CHECK(read.generation == written.generation && read.generation > 0);
    chubby_free(data);

    OK(chubby_write(session, "/f/digits", "123456789", 9, NULL, 0, &written));
    CHECK(written.checksum == 0xE3069283);
    OK(chubby_write(session, "/f/empty", NULL, 0, NULL, 0, NULL));
    CHECK(contains(other, "/f/empty", ""));
    GIVES(CHUBBY_NOT_FOUND, chubby_read(session, "/f/missing", 0, &data, &length, NULL));
    CHECK(data == NULL && strstr(chubby_error_detail(), "/f/missing"));
}

static void generations_guard_changes(void) {
    chubby_change_options options = CHUBBY_CHANGE_OPTIONS_INIT;
    chubby_metadata first;
    options.flags = CHUBBY_IF_GENERATION;
    OK(chubby_write(session, "/g", "1", 1, &options, 0, &first));
    GIVES(CHUBBY_CONFLICT, chubby_write(session, "/g", "2", 1, &options, 0, NULL));
    options.if_generation = first.generation;
    OK(chubby_write(session, "/g", "3", 1, &options, 0, NULL));
    GIVES(CHUBBY_CONFLICT, chubby_delete(session, "/g", &options, 0));
    CHECK(contains(other, "/g", "3"));
}

static void directories(void) {
    char **names;
    size_t count;
    chubby_metadata metadata;
    OK(chubby_mkdir(session, "/d/b", 0));
    put(session, "/d/añ", "x");
    OK(chubby_list(session, "/d", 0, &names, &count));
    CHECK(count == 2 && !strcmp(names[0], "añ") && !strcmp(names[1], "b") && names[2] == NULL);
    chubby_free(names);
    OK(chubby_list(session, "/d/b", 0, &names, NULL));
    CHECK(names[0] == NULL);
    chubby_free(names);
    OK(chubby_stat(session, "/d/b", 0, &metadata));
    CHECK(metadata.is_dir);

    chubby_change_options recursive = CHUBBY_CHANGE_OPTIONS_INIT;
    recursive.flags = CHUBBY_RECURSIVE;
    GIVES(CHUBBY_NOT_EMPTY, chubby_delete(session, "/d", NULL, 0));
    OK(chubby_delete(session, "/d", &recursive, 0));
    CHECK(!exists(session, "/d/b"));
}

static void transactions_are_all_or_nothing(void) {
    const chubby_step steps[] = {
        {.kind = CHUBBY_STEP_WRITE, .path = "/t/new", .data = "four", .length = 4},
        {.kind = CHUBBY_STEP_CHECK, .path = "/t/needed"},
        {.kind = CHUBBY_STEP_DELETE, .path = "/t/old"},
    };
    chubby_metadata results[3];
    put(session, "/t/old", "");
    GIVES(CHUBBY_NOT_FOUND, chubby_transaction(session, steps, 3, 0, results));
    CHECK(!exists(other, "/t/new") && exists(other, "/t/old"));
    put(session, "/t/needed", "xy");
    OK(chubby_transaction(session, steps, 3, 0, results));
    CHECK(results[0].size == 4 && results[1].size == 2 && results[2].instance == 0);
    CHECK(contains(other, "/t/new", "four") && !exists(other, "/t/old"));
}

static void access_lists_are_kept_replaced_or_emptied(void) {
    static const char *const readers[] = {"alice@*", "bob", NULL}, *const nobody[] = {NULL};
    chubby_acl_lists *acl;
    put(session, "/acl", "");
    OK(chubby_set_acl(session, "/acl", &(chubby_acl_lists){.admin = readers}, 0));
    OK(chubby_set_acl(session, "/acl", &(chubby_acl_lists){.read = readers, .write = nobody}, 0));
    OK(chubby_acl(session, "/acl", 0, &acl));
    CHECK(!strcmp(acl->read[0], "alice@*") && !strcmp(acl->read[1], "bob") && !acl->read[2]);
    CHECK(acl->write[0] == NULL && !strcmp(acl->admin[1], "bob"));
    chubby_free(acl);
}

static void handles_are_bound_to_an_instance(void) {
    chubby_handle *first, *second, *opened;
    chubby_hold *hold;
    chubby_metadata metadata;
    uint64_t instance;
    char *data;
    OK(chubby_create(session, "/h", "one", 3, CHUBBY_EPHEMERAL, 0, &first));
    GIVES(CHUBBY_ALREADY_EXISTS, chubby_create(other, "/h", "", 0, 0, 0, &second));
    OK(chubby_handle_write(first, "two", 3, NULL, 0, NULL));
    OK(chubby_open(other, "/h", 0, &opened));
    OK(chubby_handle_read(opened, 0, &data, NULL, &metadata));
    OK(chubby_handle_instance(first, &instance));
    CHECK(!strcmp(data, "two") && metadata.ephemeral && metadata.instance == instance);
    chubby_free(data);
    OK(chubby_handle_lock(opened, NULL, 0, &hold));
    OK(chubby_hold_release(hold, 0));

    OK(chubby_create(other, "/h", "new", 3, CHUBBY_EPHEMERAL | CHUBBY_REPLACE, 0, &second));
    GIVES(CHUBBY_NOT_FOUND, chubby_handle_read(opened, 0, &data, NULL, NULL));
    OK(chubby_handle_close(first, 0));
    CHECK(contains(session, "/h", "new"));
    OK(chubby_handle_close(second, 0));
    CHECK(!exists(session, "/h"));
}

static chubby_status read_until_cached(const char *path, char *buffer, size_t capacity,
                                       chubby_metadata *metadata) {
    chubby_status status;
    while ((status = chubby_read_cached(session, path, buffer, capacity, metadata)) ==
           CHUBBY_WOULD_BLOCK) {
        char *data;
        chubby_read(session, path, 0, &data, NULL, NULL);
        chubby_free(data);
    }
    return status;
}

static void the_cache_is_never_stale(void) {
    char buffer[4] = "....";
    chubby_metadata metadata;
    GIVES(CHUBBY_WOULD_BLOCK, chubby_read_cached(session, "/c", buffer, 4, &metadata));
    GIVES(CHUBBY_NOT_FOUND, read_until_cached("/c", buffer, 4, &metadata));
    put(other, "/c", "old");
    GIVES(CHUBBY_BUFFER_TOO_SMALL, read_until_cached("/c", buffer, 2, &metadata));
    CHECK(metadata.size == 3 && memcmp(buffer, "....", 4) == 0);
    OK(read_until_cached("/c", buffer, 3, &metadata));
    CHECK(memcmp(buffer, "old.", 4) == 0);
    put(other, "/c", "new");
    GIVES(CHUBBY_WOULD_BLOCK, chubby_read_cached(session, "/c", buffer, 4, &metadata));
    GIVES(CHUBBY_WOULD_BLOCK, chubby_stat_cached(session, "/c", &metadata));
    CHECK(contains(session, "/c", "new"));
}

static int follows(chubby_follower *follower, const char *text) {
    char *data;
    int stale;
    const int same = chubby_follow_get(follower, &data, NULL, NULL, &stale) == CHUBBY_OK &&
                     !stale && strcmp(data, text) == 0;
    chubby_free(data);
    return same;
}

static void a_follower_catches_up(void) {
    chubby_follower *follower;
    char *data;
    OK(chubby_follow(session, "/config", 0, &follower));
    GIVES(CHUBBY_NOT_FOUND, chubby_follow_get(follower, &data, NULL, NULL, NULL));
    put(other, "/config", "v1");
    EVENTUALLY(follows(follower, "v1"));
    OK(chubby_follow_close(follower));
}

int main(void) {
    session = new_session();
    other = new_session();
    bytes_and_metadata_round_trip();
    generations_guard_changes();
    directories();
    transactions_are_all_or_nothing();
    access_lists_are_kept_replaced_or_emptied();
    handles_are_bound_to_an_instance();
    the_cache_is_never_stale();
    a_follower_catches_up();
    OK(chubby_close(other));
    OK(chubby_close(session));
    return 0;
}
