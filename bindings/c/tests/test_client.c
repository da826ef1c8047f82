/* Clients through forks, the changes of a followed tree, and queues of operations. */
#include "check.h"

#include <sys/wait.h>

/* Released programs allocate these. */
_Static_assert(sizeof(chubby_metadata) == 40 && sizeof(chubby_request) == 72 &&
                   sizeof(chubby_notice) == 32 && sizeof(chubby_step) == 40 &&
                   sizeof(chubby_lock_options) == 40 && sizeof(chubby_connect_options) == 48 &&
                   sizeof(chubby_change_options) == 24 && sizeof(chubby_event) == 24,
               "a released struct has changed its size");

static chubby_session *client;

static uint64_t id_of(chubby_session *session) {
    uint64_t id;
    CHECK(exists(session, "/"));
    OK(chubby_session_id(session, &id));
    return id;
}

static void *use_client(void *id) {
    *(uint64_t *)id = id_of(client);
    return NULL;
}

/* Each generation gets one session of its own, however many threads ask first. */
static void in_descendants(int generations, uint64_t parents) {
    const pid_t child = fork();
    if (child == 0) {
        uint64_t mine, threads;
        const pthread_t thread = spawn(use_client, &threads);
        use_client(&mine);
        join(thread);
        CHECK(mine == threads && mine != parents);
        acquire(client, generations > 1 ? "/child" : "/grandchild");
        if (generations > 1)
            in_descendants(generations - 1, mine);
        OK(chubby_close(client));
        _exit(0);
    }
    int status;
    CHECK(waitpid(child, &status, 0) == child && status == 0);
}

static void forks(void) {
    in_descendants(1, 0);
    chubby_hold *hold = acquire(client, "/parent");
    in_descendants(2, id_of(client));
    CHECK(chubby_hold_valid(hold) && holders(client, "/parent") == 1);
    CHECK(holders(client, "/child") == 0);
}

static void handles(void) {
    static chubby_session *many[4096];
    chubby_session *session;
    size_t count = 0;
    uint64_t id;
    while (chubby_client_open(NULL, &many[count]) == CHUBBY_OK)
        count++;
    CHECK(count == 4095 && strstr(chubby_error_detail(), "limit"));
    GIVES(CHUBBY_UNAVAILABLE, chubby_session_id(many[0], &id));
    for (size_t i = 0; i < count; i++)
        OK(chubby_close(many[i]));

    chubby_connect_options options = CHUBBY_CONNECT_OPTIONS_INIT;
    options.cell = "";
    OK(chubby_client_open(&options, &session));
    GIVES(CHUBBY_CLOSED, chubby_mkdir(many[0], "/", 0)); /* whose place that one has taken */
    GIVES(CHUBBY_CLOSED, chubby_close(many[0]));
    GIVES(CHUBBY_INVALID_ARGUMENT, chubby_mkdir(session, "/", 0));
    OK(chubby_close(session));
    options.size = 0;
    GIVES(CHUBBY_INVALID_ARGUMENT, chubby_client_open(&options, &session));

    OK(chubby_client_session(client, 0, &session));
    id = id_of(session);
    OK(chubby_close(session));
    CHECK(id_of(client) > id);
}

/* Waits until the follower has the cell's revision. */
static chubby_tree *changes_since(chubby_follower *follower, uint64_t since) {
    chubby_tree *latest, *changes;
    OK(chubby_read_tree(client, "/tree", 0, &latest));
    for (uint64_t seen = 0;; chubby_free(changes)) {
        OK(chubby_follow_wait(follower, seen, PATIENCE_MS, &seen));
        OK(chubby_follow_nodes(follower, since, &changes, NULL));
        if (changes->revision == latest->revision)
            break;
    }
    chubby_free(latest);
    return changes;
}

static void tree_changes(void) {
    chubby_follower *follower;
    char *data;
    put(client, "/tree/a", "1");
    put(client, "/tree/b", "2");
    put(client, "/tree/still", "3");
    OK(chubby_follow_tree(client, "/tree", 0, &follower));
    GIVES(CHUBBY_INVALID_ARGUMENT, chubby_follow_get(follower, &data, NULL, NULL, NULL));
    chubby_tree *first = changes_since(follower, 0);
    CHECK(first->whole && first->count == 4);

    put(client, "/tree/a", "new");
    chubby_tree *second = changes_since(follower, first->revision);
    CHECK(!second->whole && second->count == 1 && strcmp(second->nodes[0].data, "new") == 0);

    OK(chubby_delete(client, "/tree/b", NULL, 0));
    chubby_tree *both = changes_since(follower, first->revision);
    CHECK(!both->whole && both->count == 2 && strcmp(both->nodes[1].path, "/tree/b") == 0);
    CHECK(both->nodes[1].details.metadata.instance == 0);
    chubby_tree *unknown = changes_since(follower, 1);
    CHECK(unknown->whole && unknown->count == 3);
    chubby_free(first), chubby_free(second), chubby_free(both), chubby_free(unknown);
    OK(chubby_follow_close(follower));
}

static void queues(void) {
    chubby_queue *queue;
    chubby_op *op, *finished;
    struct pollfd ready = {.events = POLLIN};
    chubby_hold *hold = acquire(client, "/queued");
    OK(chubby_queue_open(&queue, &ready.fd));
    OK(chubby_lock_acquire_start(client, "/queued", NULL, CHUBBY_FOREVER, &op));
    OK(chubby_queue_add(queue, op));
    OK(chubby_queue_next(queue, &finished));
    CHECK(finished == NULL && poll(&ready, 1, 0) == 0);
    OK(chubby_hold_release(hold, 0));
    CHECK(poll(&ready, 1, PATIENCE_MS) == 1);
    OK(chubby_queue_next(queue, &finished));
    CHECK(finished == op && poll(&ready, 1, 0) == 0);
    OK(chubby_op_take_hold(op, &hold));
    GIVES(CHUBBY_CLOSED, chubby_queue_add(queue, op));
    OK(chubby_queue_close(queue));
}

int main(void) {
    chubby_connect_options options = CHUBBY_CONNECT_OPTIONS_INIT;
    options.lease_ms = options.timeout_ms = PATIENCE_MS;
    OK(chubby_client_open(&options, &client));
    forks();
    handles();
    tree_changes();
    queues();
    OK(chubby_close(client));
    return 0;
}
