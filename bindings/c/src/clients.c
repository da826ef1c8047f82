/* Clients. A forked child loses all that is in Go, so a client's options are kept here, and each
 * process makes a Go half from them when it first uses the client. */
#include "internal.h"

#include <string.h>

enum { MAX_CLIENTS = 4096 };

/* Written under lock_clients. handle and half are also read without it. */
static struct client {
    uintptr_t handle; /* 0 while the slot is free */
    uintptr_t half;   /* the handle of the Go half; 0 or inherited until this process has one */
    chubby_connect_options *options;
} clients[MAX_CLIENTS];

static uintptr_t last_serial;

static struct client *slot_of(uintptr_t handle) { return &clients[handle % MAX_CLIENTS]; }

static size_t text_size(const char *text) { return text ? strlen(text) + 1 : 0; }

/* Gives one block, with the strings behind the struct. */
static chubby_connect_options *copy_options(const chubby_connect_options *given) {
    const size_t cell = text_size(given->cell), credentials = text_size(given->credentials);
    chubby_connect_options *copy = malloc(given->size + cell + credentials);
    if (copy == NULL)
        return NULL;
    memcpy(copy, given, given->size);
    char *const texts = (char *)copy + given->size;
    if (cell)
        copy->cell = memcpy(texts, given->cell, cell);
    if (credentials)
        copy->credentials = memcpy(texts + cell, given->credentials, credentials);
    return copy;
}

chubby_status chubby_client_open(const chubby_connect_options *options, chubby_session **client) {
    static const chubby_connect_options defaults = CHUBBY_CONNECT_OPTIONS_INIT;
    PRESET(client, NULL);
    REQUIRE(client);
    if (options == NULL)
        options = &defaults;
    if (options->size < sizeof *options || options->size > MAX_OPTIONS_BYTES)
        return fail(CHUBBY_INVALID_ARGUMENT,
                    "the options have the size %u; start them from their _INIT macro",
                    (unsigned)options->size);
    chubby_connect_options *copy = copy_options(options);
    if (copy == NULL)
        return fail(CHUBBY_LIMIT_EXCEEDED, "no memory for the options");
    lock_clients();
    for (uintptr_t i = 0; i < MAX_CLIENTS && *client == NULL; i++) {
        if (clients[i].handle == 0) {
            const uintptr_t handle = CLIENT_BIT | (++last_serial * MAX_CLIENTS + i);
            clients[i].options = copy;
            __atomic_store_n(&clients[i].half, 0, __ATOMIC_SEQ_CST);
            __atomic_store_n(&clients[i].handle, handle, __ATOMIC_SEQ_CST);
            *client = (chubby_session *)handle;
        }
    }
    unlock_clients();
    if (*client != NULL)
        return CHUBBY_OK;
    free(copy);
    return fail(CHUBBY_LIMIT_EXCEEDED, "the process has its limit of %d clients", MAX_CLIENTS);
}

static int is_ours(uintptr_t half) { return half >> RUNTIME_SHIFT == runtime_number(); }

static chubby_status already_closed(void) { return fail(CHUBBY_CLOSED, "the client is closed"); }

static chubby_status make_half(struct client *client) {
    chubby_session *half = NULL;
    chubby_status status = runtime_start();
    if (status == CHUBBY_OK)
        status = go_new_client(client->options, program_environment(), runtime_number(), &half);
    __atomic_store_n(&client->half, (uintptr_t)half, __ATOMIC_SEQ_CST);
    return status;
}

chubby_status resolve_client(uintptr_t *handle) {
    struct client *const client = slot_of(*handle);
    /* In this order: a half that belongs to the slot's next client comes with another handle. */
    uintptr_t half = __atomic_load_n(&client->half, __ATOMIC_SEQ_CST);
    chubby_status status = CHUBBY_OK;
    if (__atomic_load_n(&client->handle, __ATOMIC_SEQ_CST) != *handle || !is_ours(half)) {
        lock_clients();
        if (client->handle != *handle)
            status = already_closed();
        else if (!is_ours(client->half))
            status = make_half(client);
        half = client->half;
        unlock_clients();
    }
    *handle = half;
    return status;
}

chubby_status chubby_close(chubby_session *session) {
    if (!is_client((uintptr_t)session))
        return go_close(session);
    struct client *const client = slot_of((uintptr_t)session);
    lock_clients();
    const int open = client->handle == (uintptr_t)session;
    const uintptr_t half = client->half;
    if (open) {
        __atomic_store_n(&client->handle, 0, __ATOMIC_SEQ_CST);
        free(client->options);
        client->options = NULL;
    }
    unlock_clients();
    return open ? go_close((chubby_session *)half) : already_closed();
}
