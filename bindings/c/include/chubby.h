/* libchubby: the C client of the Chubby lock service. This header is the reference.
 *
 * Statuses   A call returns a chubby_status. After a failure, chubby_error_detail() says why. A
 *            call that fails sets its pointer results to NULL. The library never prints or exits.
 *
 * Handles    The opaque types are checked: one that was closed gives CHUBBY_CLOSED, and NULL or
 *            one of another type gives CHUBBY_INVALID_ARGUMENT. The call that closes a handle
 *            accepts NULL. Closing a session closes all that was made with it but operations.
 *
 * Ownership  Arguments are copied before the call returns. A `T **` result is yours: a handle
 *            goes to its own close, anything else is one block for chubby_free(). Results marked
 *            "optional" may be NULL. Text is UTF-8 and ends in NUL; bytes are pointer and length.
 *
 * Options    Start an options struct from its _INIT macro (all zero, but for its size), or pass
 *            NULL for the defaults.
 *
 * Timeouts   In milliseconds, or CHUBBY_FOREVER. With 0, a call waits for nothing but the cell's
 *            answer, which the session's timeout bounds. A call that runs out of time gives
 *            CHUBBY_TIMEOUT, or CHUBBY_UNAVAILABLE if it had no connection. A change that had been
 *            sent gives CHUBBY_OUTCOME_UNKNOWN instead, also when it is cancelled.
 *
 * Two forms  Each slow call chubby_x() has a twin chubby_x_start() that returns a chubby_op at
 *            once. Only chubby_close() and the other calls with a timeout block. Operations that
 *            are in flight together may take effect in any order.
 *
 * Threads    Any call may be made from any thread, and any handle closed while others use it.
 *
 * Signals    The library's threads take none of your signals, and a signal does not end a wait.
 *            No call may be made from a signal handler. A handler for SIGSEGV, SIGBUS, SIGFPE,
 *            SIGPIPE or SIGURG that is installed after the first connect needs SA_ONSTACK.
 *
 * Fork       In a child, inherited holds are invalid, closing an inherited handle does nothing,
 *            and other calls on one, all _start forms included, give CHUBBY_FORKED. The child
 *            neither ends the parent's session nor keeps it alive. It may connect anew, unless it
 *            uses the static library and its parent had connected: that gives CHUBBY_FORKED.
 *            A client is the exception: it connects anew by itself. What was made with it is not.
 */
#ifndef CHUBBY_H
#define CHUBBY_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#ifndef CHUBBY_API
#define CHUBBY_API extern
#endif

/* ---- Statuses and common types ---- */

/* The numbers never change. */
typedef enum chubby_status {
    CHUBBY_OK = 0,
    CHUBBY_NOT_FOUND = 1,
    CHUBBY_ALREADY_EXISTS = 2,
    CHUBBY_NOT_EMPTY = 3,
    CHUBBY_CONFLICT = 4, /* the generation did not match */
    CHUBBY_TIMEOUT = 5,
    CHUBBY_LOCK_BUSY = 6,
    CHUBBY_LOCK_LOST = 7,
    CHUBBY_STALE_SEQUENCER = 8,
    CHUBBY_SESSION_EXPIRED = 9,
    CHUBBY_OUTCOME_UNKNOWN = 10, /* the change may or may not have been made */
    CHUBBY_PERMISSION_DENIED = 11,
    CHUBBY_LIMIT_EXCEEDED = 12,
    CHUBBY_INVALID_ARGUMENT = 13,
    CHUBBY_UNAVAILABLE = 14,
    CHUBBY_FORKED = 15,
    CHUBBY_CANCELLED = 16,
    CHUBBY_CLOSED = 17,
    CHUBBY_INTERNAL = 18,
    CHUBBY_WOULD_BLOCK = 100, /* the operation is not done, or the answer is not in the cache */
    CHUBBY_BUFFER_TOO_SMALL = 101
} chubby_status;

#define CHUBBY_FOREVER (-1)

typedef struct chubby_session chubby_session;   /* chubby_close */
typedef struct chubby_op chubby_op;             /* a chubby_op_take call, or chubby_op_free */
typedef struct chubby_hold chubby_hold;         /* chubby_hold_release */
typedef struct chubby_handle chubby_handle;     /* chubby_handle_close */
typedef struct chubby_watcher chubby_watcher;   /* chubby_watch_close */
typedef struct chubby_follower chubby_follower; /* chubby_follow_close */
typedef struct chubby_ticket chubby_ticket;     /* chubby_ticket_close */
typedef struct chubby_campaign chubby_campaign; /* chubby_campaign_close */
typedef struct chubby_registration chubby_registration; /* chubby_registration_close */
typedef struct chubby_queue chubby_queue;               /* chubby_queue_close */

/* Flags. Each call names those that it takes, and refuses others. */
#define CHUBBY_IF_GENERATION 0x01u /* if_generation applies; 0 means "must not exist" */
#define CHUBBY_RECURSIVE 0x02u
#define CHUBBY_EPHEMERAL 0x04u /* the file goes with its handle or its session */
#define CHUBBY_REPLACE 0x08u   /* take the name over from an existing file */
#define CHUBBY_SHARED 0x10u
#define CHUBBY_EXCLUSIVE 0x20u
#define CHUBBY_NO_CACHE 0x40u
#define CHUBBY_NO_WITNESS 0x80u /* the session outlives this process's death by its lease */
#define CHUBBY_SEQUENTIAL 0x100u /* add digits to the name, so that it sorts after earlier ones */
#define CHUBBY_LINGER 0x200u     /* see chubby_hold_remaining() */
#define CHUBBY_START_OFFLINE 0x400u /* see chubby_client_open() */

/* The library's version. The string is static. */
CHUBBY_API const char *chubby_version(void);

/* A short description of a status. The string is static. */
CHUBBY_API const char *chubby_strerror(chubby_status status);

/* 1 if a call that gave this status may succeed later: CHUBBY_TIMEOUT, CHUBBY_LOCK_BUSY,
 * CHUBBY_UNAVAILABLE or CHUBBY_OUTCOME_UNKNOWN. After the last, repeat only a change that does no
 * harm if it is made twice. */
CHUBBY_API int chubby_transient(chubby_status status);

/* After a call has failed, other than with CHUBBY_WOULD_BLOCK, says why. The string belongs to the
 * thread and is good until its next call of another function here. */
CHUBBY_API const char *chubby_error_detail(void);

/* Frees a block that the library returned. Like free(), it accepts NULL and checks nothing. */
CHUBBY_API void chubby_free(void *block);

/* ---- Sessions ---- */

/* An empty cell or credentials is CHUBBY_INVALID_ARGUMENT. An empty variable counts as unset. */
typedef struct chubby_connect_options {
    uint32_t size;
    uint32_t flags;          /* CHUBBY_NO_CACHE, CHUBBY_NO_WITNESS, CHUBBY_START_OFFLINE */
    const char *cell;        /* NULL: $CHUBBY_CELL, else the credentials', else the local daemon */
    const char *credentials; /* a file's name; NULL: $CHUBBY_CREDENTIALS */
    int64_t lease_ms;        /* 0: 12 s */
    int64_t timeout_ms;      /* for calls given the timeout 0; 0: 10 s */
    int64_t grace_ms;        /* give up after this long in jeopardy; 0: never */
} chubby_connect_options;
#define CHUBBY_CONNECT_OPTIONS_INIT {sizeof(chubby_connect_options), 0, NULL, NULL, 0, 0, 0}

typedef enum chubby_state {
    CHUBBY_STATE_SAFE = 0,
    CHUBBY_STATE_JEOPARDY = 1, /* the lease ran out unconfirmed: holds are invalid, calls wait */
    CHUBBY_STATE_EXPIRED = 2,
    CHUBBY_STATE_CLOSED = 3
} chubby_state;

/* Opens a session. The _start form gives the session at once, for its descriptor; other calls on
 * it give CHUBBY_UNAVAILABLE until the operation succeeds, and it must be closed either way. */
CHUBBY_API chubby_status chubby_connect(const chubby_connect_options *options, int64_t timeout_ms,
                                        chubby_session **session);
CHUBBY_API chubby_status chubby_connect_start(const chubby_connect_options *options,
                                              int64_t timeout_ms, chubby_session **session,
                                              chubby_op **op);

/* Ends the session, which frees its locks and ephemeral files and wakes every call on it. It takes
 * about 2 s at most when the cell is down. The _start form keeps the handle and its descriptor:
 * follow it with chubby_close(), which does not block once the operation is done. */
CHUBBY_API chubby_status chubby_close(chubby_session *session);
CHUBBY_API chubby_status chubby_close_start(chubby_session *session, chubby_op **op);

/* Cancels every operation and blocking call that is now in progress on the session. To cancel one
 * call alone, use its _start form, chubby_op_wait() and chubby_op_cancel(). */
CHUBBY_API chubby_status chubby_cancel_all(chubby_session *session);

CHUBBY_API chubby_status chubby_session_state(chubby_session *session, chubby_state *state);
CHUBBY_API chubby_status chubby_session_id(chubby_session *session, uint64_t *id);
CHUBBY_API chubby_status chubby_session_principal(chubby_session *session, char **principal);

/* Orders the end of any session, for administrators. Its locks go when its lease has run out. */
CHUBBY_API chubby_status chubby_expire_session(chubby_session *session, uint64_t id,
                                               int64_t timeout_ms);
CHUBBY_API chubby_status chubby_expire_session_start(chubby_session *session, uint64_t id,
                                                     int64_t timeout_ms, chubby_op **op);

/* ---- Clients ---- */

/* Makes a client, which stands wherever a session does and is closed like one. It connects at its
 * first use in each process, and again after an expiry; bad options fail that use. A process can
 * have 4,096.
 *
 * Its followers, registrations, campaigns and lock requests go on in the next session. Holds,
 * handles and watchers end with the session that made them. A call that a session's end cuts short
 * is made again, unless it is a change that had been sent: that gives CHUBBY_OUTCOME_UNKNOWN. So a
 * write can succeed after a hold was lost: guard it with the hold's sequencer.
 *
 * With CHUBBY_START_OFFLINE, a follower or a registration opens even if the cell is out of reach
 * for the whole timeout, and keeps trying. Such a follower gives CHUBBY_UNAVAILABLE until it has
 * its first value.
 *
 * Its state, id and principal are those of its latest session. Before the first, the state is
 * CHUBBY_STATE_JEOPARDY and the others give CHUBBY_UNAVAILABLE. */
CHUBBY_API chubby_status chubby_client_open(const chubby_connect_options *options,
                                            chubby_session **client);

/* Gives a client's current session, and connects if it has none. Closing that ends it, and the
 * client makes another. Result: chubby_op_take_session. */
CHUBBY_API chubby_status chubby_client_session(chubby_session *client, int64_t timeout_ms,
                                               chubby_session **session);
CHUBBY_API chubby_status chubby_client_session_start(chubby_session *client, int64_t timeout_ms,
                                                     chubby_op **op);

/* ---- Files ---- */

typedef struct chubby_metadata {
    uint64_t instance;   /* differs between nodes that had the same path */
    uint64_t generation; /* of the contents */
    uint64_t acl_generation;
    uint64_t size;
    uint32_t checksum; /* CRC-32C of the contents */
    uint8_t is_dir;
    uint8_t ephemeral;
} chubby_metadata;

/* A node's metadata, and when and by whom a file was last written or a directory made. */
typedef struct chubby_details {
    chubby_metadata metadata;
    int64_t modified_unix_ms; /* by the master's clock; 0 if that was before cell version 2 */
    const char *modified_by;  /* a principal, or ""; the string is static */
    uint64_t owner;           /* the id of an ephemeral file's session, else 0 */
} chubby_details;

/* Conditions on a write or a delete. */
typedef struct chubby_change_options {
    uint32_t size;
    uint32_t flags;         /* CHUBBY_IF_GENERATION; for a delete also CHUBBY_RECURSIVE */
    uint64_t if_generation; /* else CHUBBY_CONFLICT; refused without its flag unless 0 */
    const char *sequencer;  /* must stand, else CHUBBY_STALE_SEQUENCER; NULL for none, never "" */
} chubby_change_options;
#define CHUBBY_CHANGE_OPTIONS_INIT {sizeof(chubby_change_options), 0, 0, NULL}

/* Reads a whole file. A NUL that length does not count follows the data. length and metadata are
 * optional. Result: chubby_op_take_data. */
CHUBBY_API chubby_status chubby_read(chubby_session *session, const char *path, int64_t timeout_ms,
                                     char **data, size_t *length, chubby_metadata *metadata);
CHUBBY_API chubby_status chubby_read_start(chubby_session *session, const char *path,
                                           int64_t timeout_ms, chubby_op **op);

/* Reads from the consistent cache alone, into your buffer; metadata->size is the length, also with
 * CHUBBY_BUFFER_TOO_SMALL. On CHUBBY_WOULD_BLOCK use chubby_read(), which fills the cache. */
CHUBBY_API chubby_status chubby_read_cached(chubby_session *session, const char *path, void *buffer,
                                            size_t capacity, chubby_metadata *metadata);

/* Describes a node. metadata is optional. Result: chubby_op_take_metadata. The _cached form gives
 * CHUBBY_WOULD_BLOCK rather than ask the cell. */
CHUBBY_API chubby_status chubby_stat(chubby_session *session, const char *path, int64_t timeout_ms,
                                     chubby_metadata *metadata);
CHUBBY_API chubby_status chubby_stat_start(chubby_session *session, const char *path,
                                           int64_t timeout_ms, chubby_op **op);
CHUBBY_API chubby_status chubby_stat_cached(chubby_session *session, const char *path,
                                            chubby_metadata *metadata);

/* chubby_stat() with details, or if data is not NULL, chubby_read() with details. The length is
 * metadata.size. To not block, use chubby_op_take_details(). */
CHUBBY_API chubby_status chubby_describe(chubby_session *session, const char *path,
                                         int64_t timeout_ms, char **data, chubby_details *details);
CHUBBY_API chubby_status chubby_describe_cached(chubby_session *session, const char *path,
                                                char **data, chubby_details *details);

/* chubby_stat(), with absence as 0 in *exists. Result: chubby_op_take_number. */
CHUBBY_API chubby_status chubby_exists(chubby_session *session, const char *path,
                                       int64_t timeout_ms, int *exists);
CHUBBY_API chubby_status chubby_exists_start(chubby_session *session, const char *path,
                                             int64_t timeout_ms, chubby_op **op);

/* Writes a whole file, creating it and its parents where missing. metadata is optional.
 * Result: chubby_op_take_metadata. */
CHUBBY_API chubby_status chubby_write(chubby_session *session, const char *path, const void *data,
                                      size_t length, const chubby_change_options *options,
                                      int64_t timeout_ms, chubby_metadata *metadata);
CHUBBY_API chubby_status chubby_write_start(chubby_session *session, const char *path,
                                            const void *data, size_t length,
                                            const chubby_change_options *options,
                                            int64_t timeout_ms, chubby_op **op);

/* Gives the sorted names in a directory, followed by NULL. count is optional.
 * Result: chubby_op_take_names. */
CHUBBY_API chubby_status chubby_list(chubby_session *session, const char *path, int64_t timeout_ms,
                                     char ***names, size_t *count);
CHUBBY_API chubby_status chubby_list_start(chubby_session *session, const char *path,
                                           int64_t timeout_ms, chubby_op **op);

/* Makes a directory and its parents. One that exists is no error. */
CHUBBY_API chubby_status chubby_mkdir(chubby_session *session, const char *path,
                                      int64_t timeout_ms);
CHUBBY_API chubby_status chubby_mkdir_start(chubby_session *session, const char *path,
                                            int64_t timeout_ms, chubby_op **op);

/* Deletes a node. A directory with children gives CHUBBY_NOT_EMPTY unless CHUBBY_RECURSIVE. */
CHUBBY_API chubby_status chubby_delete(chubby_session *session, const char *path,
                                       const chubby_change_options *options, int64_t timeout_ms);
CHUBBY_API chubby_status chubby_delete_start(chubby_session *session, const char *path,
                                             const chubby_change_options *options,
                                             int64_t timeout_ms, chubby_op **op);

typedef struct chubby_node {
    const char *path; /* in full */
    size_t path_length;
    const char *data; /* followed by a NUL that details.metadata.size does not count */
    chubby_details details;
} chubby_node;

/* A path and all that is under it, at one instant. */
typedef struct chubby_tree {
    uint64_t revision;        /* rises with any change below; 0 if nothing is at the path */
    const chubby_node *nodes; /* files and directories, in order of path */
    size_t count;
    size_t block_size; /* the bytes of this struct and all that it points to */
    uint8_t whole;     /* 0 only from chubby_follow_nodes() */
    uint8_t partial;   /* chubby_read_tree() has left out nodes that the principal may not read */
} chubby_tree;

/* Reads a subtree. One of more than 64 MiB, or about 300,000 small files, gives
 * CHUBBY_LIMIT_EXCEEDED. Result: chubby_op_take_tree. */
CHUBBY_API chubby_status chubby_read_tree(chubby_session *session, const char *path,
                                          int64_t timeout_ms, chubby_tree **tree);
CHUBBY_API chubby_status chubby_read_tree_start(chubby_session *session, const char *path,
                                                int64_t timeout_ms, chubby_op **op);

typedef enum chubby_step_kind {
    CHUBBY_STEP_CHECK = 1, /* the node exists, or meets the options */
    CHUBBY_STEP_WRITE = 2,
    CHUBBY_STEP_DELETE = 3,
    CHUBBY_STEP_CHECK_TREE = 4 /* the subtree still has the revision that is in if_generation */
} chubby_step_kind;

typedef struct chubby_step {
    chubby_step_kind kind;
    const char *path;
    const void *data; /* for a write */
    size_t length;
    const chubby_change_options *options; /* a sequencer guards the whole transaction */
} chubby_step;

/* Applies the steps in order, all or none. metadata is optional, with room for one entry for each
 * step. Result: chubby_op_take_metadata. */
CHUBBY_API chubby_status chubby_transaction(chubby_session *session, const chubby_step *steps,
                                            size_t count, int64_t timeout_ms,
                                            chubby_metadata *metadata);
CHUBBY_API chubby_status chubby_transaction_start(chubby_session *session, const chubby_step *steps,
                                                  size_t count, int64_t timeout_ms, chubby_op **op);

/* Who may use a node. Each list holds principals ("alice@host", "alice@*", "*"), then NULL. */
typedef struct chubby_acl_lists {
    const char *const *read;
    const char *const *write;
    const char *const *admin;
} chubby_acl_lists;

/* Result: chubby_op_take_acl. */
CHUBBY_API chubby_status chubby_acl(chubby_session *session, const char *path, int64_t timeout_ms,
                                    chubby_acl_lists **acl);
CHUBBY_API chubby_status chubby_acl_start(chubby_session *session, const char *path,
                                          int64_t timeout_ms, chubby_op **op);

/* Replaces the lists that are not NULL. They govern the path and all below it that has none of its
 * own, whether or not a node is there. */
CHUBBY_API chubby_status chubby_set_acl(chubby_session *session, const char *path,
                                        const chubby_acl_lists *acl, int64_t timeout_ms);
CHUBBY_API chubby_status chubby_set_acl_start(chubby_session *session, const char *path,
                                              const chubby_acl_lists *acl, int64_t timeout_ms,
                                              chubby_op **op);

/* ---- Locks ---- */

typedef struct chubby_lock_options {
    uint32_t size;
    uint32_t flags;   /* CHUBBY_SHARED, CHUBBY_LINGER */
    const void *note; /* others see it while the request holds or waits */
    size_t note_length;
    int64_t lock_delay_ms; /* how long the lock stays taken after the holder fails */
    int64_t limit;         /* share with at most this many holders; 0 for no semaphore */
} chubby_lock_options;
#define CHUBBY_LOCK_OPTIONS_INIT {sizeof(chubby_lock_options), 0, NULL, 0, 0, 0}

/* Waits in line for the lock on a path; the timeout 0 tries once. CHUBBY_LOCK_BUSY when the time
 * is up, or CHUBBY_UNAVAILABLE if the cell grants no lock, as in the minute after a restore.
 * After any failure the caller neither waits nor holds. Two calls exclude each other even
 * in one session. Result: chubby_op_take_hold. */
CHUBBY_API chubby_status chubby_lock_acquire(chubby_session *session, const char *path,
                                             const chubby_lock_options *options, int64_t timeout_ms,
                                             chubby_hold **hold);
CHUBBY_API chubby_status chubby_lock_acquire_start(chubby_session *session, const char *path,
                                                   const chubby_lock_options *options,
                                                   int64_t timeout_ms, chubby_op **op);

/* 1 while the lock is certainly yours, else 0. Local and instant. It is 0 in jeopardy and 1 again
 * if the session survives, and 0 for NULL and for a released or inherited hold. */
CHUBBY_API int chubby_hold_valid(chubby_hold *hold);

/* 1 once the hold can never be valid again (also NULL, released or inherited), else 0. */
CHUBBY_API int chubby_hold_lost(chubby_hold *hold);

/* How long the cell will surely grant no conflicting hold. A hold that is lost to force or to an
 * administrator's expiry has no time left, unless it was taken with CHUBBY_LINGER: then the cell
 * waits for its release or the end of its lease, and this is the time for stopping its work. */
CHUBBY_API chubby_status chubby_hold_remaining(chubby_hold *hold, int64_t *ms);

/* The fencing token, above that of every earlier grant in the cell. */
CHUBBY_API chubby_status chubby_hold_token(chubby_hold *hold, uint64_t *token);

/* Text that names this hold, for guarded changes and chubby_check(). */
CHUBBY_API chubby_status chubby_hold_sequencer(chubby_hold *hold, char **sequencer);

/* CHUBBY_OK as soon as the hold is invalid, else CHUBBY_TIMEOUT. */
CHUBBY_API chubby_status chubby_hold_wait_invalid(chubby_hold *hold, int64_t timeout_ms);
CHUBBY_API chubby_status chubby_hold_wait_invalid_start(chubby_hold *hold, int64_t timeout_ms,
                                                        chubby_op **op);

/* CHUBBY_OK as soon as the hold is valid, else CHUBBY_LOCK_LOST or CHUBBY_TIMEOUT. */
CHUBBY_API chubby_status chubby_hold_wait_valid(chubby_hold *hold, int64_t timeout_ms);
CHUBBY_API chubby_status chubby_hold_wait_valid_start(chubby_hold *hold, int64_t timeout_ms,
                                                      chubby_op **op);

CHUBBY_API chubby_status chubby_hold_set_note(chubby_hold *hold, const void *note, size_t length,
                                              int64_t timeout_ms);
CHUBBY_API chubby_status chubby_hold_set_note_start(chubby_hold *hold, const void *note,
                                                    size_t length, int64_t timeout_ms,
                                                    chubby_op **op);

/* Frees the lock and closes the hold, at once in both forms. The release reaches the cell even
 * after a timeout or a cancel. CHUBBY_LOCK_LOST if the lock had been lost. */
CHUBBY_API chubby_status chubby_hold_release(chubby_hold *hold, int64_t timeout_ms);
CHUBBY_API chubby_status chubby_hold_release_start(chubby_hold *hold, int64_t timeout_ms,
                                                   chubby_op **op);

/* Joins a lock's queue, and keeps the place whether or not anybody waits. The timeout is for
 * connecting. Result: chubby_op_take_ticket. */
CHUBBY_API chubby_status chubby_lock_request(chubby_session *session, const char *path,
                                             const chubby_lock_options *options, int64_t timeout_ms,
                                             chubby_ticket **ticket);
CHUBBY_API chubby_status chubby_lock_request_start(chubby_session *session, const char *path,
                                                   const chubby_lock_options *options,
                                                   int64_t timeout_ms, chubby_op **op);

/* Waits for the grant. After a transient status the request keeps its place.
 * Result: chubby_op_take_hold. */
CHUBBY_API chubby_status chubby_ticket_wait(chubby_ticket *ticket, int64_t timeout_ms,
                                            chubby_hold **hold);
CHUBBY_API chubby_status chubby_ticket_wait_start(chubby_ticket *ticket, int64_t timeout_ms,
                                                  chubby_op **op);

/* Leaves the queue, or releases a grant that no wait has given. Waits give CHUBBY_CANCELLED. The
 * optional *in_time is 0 if a wait has given the hold, which then stays. Closing cancels too. */
CHUBBY_API chubby_status chubby_ticket_cancel(chubby_ticket *ticket, int *in_time);
CHUBBY_API chubby_status chubby_ticket_close(chubby_ticket *ticket);

/* Makes a campaign, which takes a lock again and again. It joins the queue at its first _next. */
CHUBBY_API chubby_status chubby_campaign_open(chubby_session *session, const char *path,
                                              const chubby_lock_options *options,
                                              chubby_campaign **campaign);

/* Ends the last term, and waits in line for the next through any outage. After a transient status
 * it keeps its place. Each term has a new hold, for chubby_hold_release().
 * Result: chubby_op_take_hold. */
CHUBBY_API chubby_status chubby_campaign_next(chubby_campaign *campaign, int64_t timeout_ms,
                                              chubby_hold **hold);
CHUBBY_API chubby_status chubby_campaign_next_start(chubby_campaign *campaign, int64_t timeout_ms,
                                                    chubby_op **op);

/* Leaves the queue or ends the present term, and closes the campaign, at once in both forms. */
CHUBBY_API chubby_status chubby_campaign_close(chubby_campaign *campaign, int64_t timeout_ms);
CHUBBY_API chubby_status chubby_campaign_close_start(chubby_campaign *campaign, int64_t timeout_ms,
                                                     chubby_op **op);

/* A holder or a waiter. */
typedef struct chubby_request {
    uint64_t session;
    uint64_t token; /* 0 for a waiter */
    const char *principal;
    const char *host;
    const char *note; /* followed by a NUL that note_length does not count */
    size_t note_length;
    int64_t since_unix_ms;
    uint32_t pid;
    uint32_t limit;
    uint8_t shared;
    uint8_t broken; /* released by force, and not yet gone */
} chubby_request;

/* List a lock's holders or waiters, in order. Result: chubby_op_take_requests. */
CHUBBY_API chubby_status chubby_holders(chubby_session *session, const char *path,
                                        int64_t timeout_ms, chubby_request **requests,
                                        size_t *count);
CHUBBY_API chubby_status chubby_holders_start(chubby_session *session, const char *path,
                                              int64_t timeout_ms, chubby_op **op);
CHUBBY_API chubby_status chubby_waiters(chubby_session *session, const char *path,
                                        int64_t timeout_ms, chubby_request **requests,
                                        size_t *count);
CHUBBY_API chubby_status chubby_waiters_start(chubby_session *session, const char *path,
                                              int64_t timeout_ms, chubby_op **op);

/* Gives the token if the hold stands, on path unless that is NULL, and exclusively with the flag
 * CHUBBY_EXCLUSIVE; else CHUBBY_STALE_SEQUENCER. token is optional.
 * Result: chubby_op_take_number. */
CHUBBY_API chubby_status chubby_check(chubby_session *session, const char *sequencer,
                                      const char *path, uint32_t flags, int64_t timeout_ms,
                                      uint64_t *token);
CHUBBY_API chubby_status chubby_check_start(chubby_session *session, const char *sequencer,
                                            const char *path, uint32_t flags, int64_t timeout_ms,
                                            chubby_op **op);

/* Takes a lock from its holders, and counts them in the optional *holds. It needs the path's admin
 * list. The next grant waits until they know. Result: chubby_op_take_number. */
CHUBBY_API chubby_status chubby_force_release(chubby_session *session, const char *path,
                                              int64_t timeout_ms, uint64_t *holds);
CHUBBY_API chubby_status chubby_force_release_start(chubby_session *session, const char *path,
                                                    int64_t timeout_ms, chubby_op **op);

/* ---- Handles: bound to one instance of a node, and CHUBBY_NOT_FOUND once that has gone ---- */

/* Creates a file, or gives CHUBBY_ALREADY_EXISTS. Flags: CHUBBY_EPHEMERAL, CHUBBY_REPLACE,
 * CHUBBY_SEQUENTIAL. Result: chubby_op_take_handle. */
CHUBBY_API chubby_status chubby_create(chubby_session *session, const char *path, const void *data,
                                       size_t length, uint32_t flags, int64_t timeout_ms,
                                       chubby_handle **handle);
CHUBBY_API chubby_status chubby_create_start(chubby_session *session, const char *path,
                                             const void *data, size_t length, uint32_t flags,
                                             int64_t timeout_ms, chubby_op **op);

/* Result: chubby_op_take_handle. */
CHUBBY_API chubby_status chubby_open(chubby_session *session, const char *path, int64_t timeout_ms,
                                     chubby_handle **handle);
CHUBBY_API chubby_status chubby_open_start(chubby_session *session, const char *path,
                                           int64_t timeout_ms, chubby_op **op);

CHUBBY_API chubby_status chubby_handle_instance(chubby_handle *handle, uint64_t *instance);

/* The node's path, which is how to learn a sequential name. */
CHUBBY_API chubby_status chubby_handle_path(chubby_handle *handle, char **path);

/* As chubby_read(), chubby_write(), chubby_lock_acquire() and chubby_lock_request(). */
CHUBBY_API chubby_status chubby_handle_read(chubby_handle *handle, int64_t timeout_ms, char **data,
                                            size_t *length, chubby_metadata *metadata);
CHUBBY_API chubby_status chubby_handle_read_start(chubby_handle *handle, int64_t timeout_ms,
                                                  chubby_op **op);
CHUBBY_API chubby_status chubby_handle_write(chubby_handle *handle, const void *data, size_t length,
                                             const chubby_change_options *options,
                                             int64_t timeout_ms, chubby_metadata *metadata);
CHUBBY_API chubby_status chubby_handle_write_start(chubby_handle *handle, const void *data,
                                                   size_t length,
                                                   const chubby_change_options *options,
                                                   int64_t timeout_ms, chubby_op **op);
CHUBBY_API chubby_status chubby_handle_lock(chubby_handle *handle,
                                            const chubby_lock_options *options, int64_t timeout_ms,
                                            chubby_hold **hold);
CHUBBY_API chubby_status chubby_handle_lock_start(chubby_handle *handle,
                                                  const chubby_lock_options *options,
                                                  int64_t timeout_ms, chubby_op **op);
CHUBBY_API chubby_status chubby_handle_request(chubby_handle *handle,
                                               const chubby_lock_options *options,
                                               int64_t timeout_ms, chubby_ticket **ticket);
CHUBBY_API chubby_status chubby_handle_request_start(chubby_handle *handle,
                                                     const chubby_lock_options *options,
                                                     int64_t timeout_ms, chubby_op **op);

/* Closes the handle, at once in both forms, and deletes the ephemeral file that it created. */
CHUBBY_API chubby_status chubby_handle_close(chubby_handle *handle, int64_t timeout_ms);
CHUBBY_API chubby_status chubby_handle_close_start(chubby_handle *handle, int64_t timeout_ms,
                                                   chubby_op **op);

/* ---- Registrations ---- */

/* Creates an ephemeral file that comes back after a delete, and for a client after an expiry. It
 * replaces an ephemeral file, and gives CHUBBY_ALREADY_EXISTS for any other node. If another file
 * later takes its place, it waits for that to go. Result: chubby_op_take_registration. */
CHUBBY_API chubby_status chubby_register(chubby_session *session, const char *path,
                                         const void *data, size_t length, int64_t timeout_ms,
                                         chubby_registration **registration);
CHUBBY_API chubby_status chubby_register_start(chubby_session *session, const char *path,
                                               const void *data, size_t length, int64_t timeout_ms,
                                               chubby_op **op);

/* Changes the contents. After CHUBBY_OUTCOME_UNKNOWN or CHUBBY_ALREADY_EXISTS, or if the operation
 * is freed, they are still written as soon as that can be done. */
CHUBBY_API chubby_status chubby_registration_set(chubby_registration *registration,
                                                 const void *data, size_t length,
                                                 int64_t timeout_ms);
CHUBBY_API chubby_status chubby_registration_set_start(chubby_registration *registration,
                                                       const void *data, size_t length,
                                                       int64_t timeout_ms, chubby_op **op);

/* Sets *listed to 1 if the file is known to be there, and to 0 otherwise, as in an outage. */
CHUBBY_API chubby_status chubby_registration_listed(chubby_registration *registration, int *listed);

/* Closes the registration, at once in both forms, and deletes its file. */
CHUBBY_API chubby_status chubby_registration_close(chubby_registration *registration,
                                                   int64_t timeout_ms);
CHUBBY_API chubby_status chubby_registration_close_start(chubby_registration *registration,
                                                         int64_t timeout_ms, chubby_op **op);

/* ---- Watches ---- */

typedef enum chubby_event_kind {
    CHUBBY_EVENT_CREATED = 1,
    CHUBBY_EVENT_CHANGED = 2,
    CHUBBY_EVENT_DELETED = 3,
    CHUBBY_EVENT_LOCK = 4,
    CHUBBY_EVENT_FAILOVER = 5,
    CHUBBY_EVENT_JEOPARDY = 6,
    CHUBBY_EVENT_SAFE = 7,
    CHUBBY_EVENT_RESYNC = 8 /* changes may have been missed: read again */
} chubby_event_kind;

typedef struct chubby_event {
    chubby_event_kind kind;
    const char *path;
    uint64_t instance;
} chubby_event;

/* Watches a path, which need not exist, and its children; with CHUBBY_RECURSIVE, its subtree. The
 * watch is active on return. Result: chubby_op_take_watcher. */
CHUBBY_API chubby_status chubby_watch(chubby_session *session, const char *path, uint32_t flags,
                                      int64_t timeout_ms, chubby_watcher **watcher);
CHUBBY_API chubby_status chubby_watch_start(chubby_session *session, const char *path,
                                            uint32_t flags, int64_t timeout_ms, chubby_op **op);

/* Gives the next event, or CHUBBY_TIMEOUT, or CHUBBY_SESSION_EXPIRED. With the timeout 0 it never
 * blocks. A failure loses no event. Too many unread events merge into one resync. */
CHUBBY_API chubby_status chubby_watch_next(chubby_watcher *watcher, int64_t timeout_ms,
                                           chubby_event **event);

/* Waits until chubby_watch_next() would not have to, or gives CHUBBY_TIMEOUT. It takes nothing. */
CHUBBY_API chubby_status chubby_watch_wait(chubby_watcher *watcher, int64_t timeout_ms);
CHUBBY_API chubby_status chubby_watch_wait_start(chubby_watcher *watcher, int64_t timeout_ms,
                                                 chubby_op **op);

/* Ends the watch and wakes those who wait on it. */
CHUBBY_API chubby_status chubby_watch_close(chubby_watcher *watcher);

/* ---- Followers ---- */

/* Keeps a copy of a file, which need not exist, up to date. Result: chubby_op_take_follower. */
CHUBBY_API chubby_status chubby_follow(chubby_session *session, const char *path,
                                       int64_t timeout_ms, chubby_follower **follower);
CHUBBY_API chubby_status chubby_follow_start(chubby_session *session, const char *path,
                                             int64_t timeout_ms, chubby_op **op);

/* Gives the last known contents, as chubby_read() does, even in an outage. The optional *stale is
 * 1 when they may be out of date, and is also set with CHUBBY_NOT_FOUND. */
CHUBBY_API chubby_status chubby_follow_get(chubby_follower *follower, char **data, size_t *length,
                                           chubby_metadata *metadata, int *stale);

/* chubby_follow_get() with details, as chubby_describe() gives them. */
CHUBBY_API chubby_status chubby_follow_describe(chubby_follower *follower, char **data,
                                                chubby_details *details, int *stale);

/* Keeps a copy of who holds a lock, and of their notes. Result: chubby_op_take_follower. */
CHUBBY_API chubby_status chubby_follow_lock(chubby_session *session, const char *path,
                                            int64_t timeout_ms, chubby_follower **follower);
CHUBBY_API chubby_status chubby_follow_lock_start(chubby_session *session, const char *path,
                                                  int64_t timeout_ms, chubby_op **op);

/* Gives the last known holders that stand, even in an outage. stale is optional. */
CHUBBY_API chubby_status chubby_follow_holders(chubby_follower *follower, chubby_request **requests,
                                               size_t *count, int *stale);

/* Keeps a copy of a subtree, which need not exist. It never shows a part of a transaction.
 * Result: chubby_op_take_follower. */
CHUBBY_API chubby_status chubby_follow_tree(chubby_session *session, const char *path,
                                            int64_t timeout_ms, chubby_follower **follower);
CHUBBY_API chubby_status chubby_follow_tree_start(chubby_session *session, const char *path,
                                                  int64_t timeout_ms, chubby_op **op);

/* Gives the last known tree, even in an outage; with since 0, the whole of it. If since is the
 * revision that an earlier call gave, it may give only the nodes that have changed, and whole is
 * then 0. Those that were deleted have the instance 0. stale is optional. */
CHUBBY_API chubby_status chubby_follow_nodes(chubby_follower *follower, uint64_t since,
                                             chubby_tree **tree, int *stale);

/* A follower of any kind numbers its values from 1. This waits for a version above seen, and gives
 * the latest or CHUBBY_TIMEOUT. Start with 0, and get the value after each wait.
 * Result: chubby_op_take_number. */
CHUBBY_API chubby_status chubby_follow_wait(chubby_follower *follower, uint64_t seen,
                                            int64_t timeout_ms, uint64_t *version);
CHUBBY_API chubby_status chubby_follow_wait_start(chubby_follower *follower, uint64_t seen,
                                                  int64_t timeout_ms, chubby_op **op);

CHUBBY_API chubby_status chubby_follow_close(chubby_follower *follower);

/* ---- Operations ---- */

/* CHUBBY_OK once the operation is done, whatever its outcome. CHUBBY_WOULD_BLOCK if it is still
 * running after the timeout, which does not disturb it. */
CHUBBY_API chubby_status chubby_op_wait(chubby_op *op, int64_t timeout_ms);

/* Asks the operation to end soon, with CHUBBY_CANCELLED. It may have succeeded already. */
CHUBBY_API chubby_status chubby_op_cancel(chubby_op *op);

/* Cancels and closes the operation, and undoes what it had gained: a hold is released, and
 * anything else is closed, with its ephemeral file. */
CHUBBY_API chubby_status chubby_op_free(chubby_op *op);

/* Each of these returns the outcome of a finished operation and closes it; the results are those
 * of the blocking form. They never block: while it runs they give CHUBBY_WOULD_BLOCK and leave it
 * open, as they do with CHUBBY_INVALID_ARGUMENT for an operation with another kind of result.
 * chubby_op_take() is for calls that name no result. Operations stay open when their session
 * closes. */
CHUBBY_API chubby_status chubby_op_take(chubby_op *op);
CHUBBY_API chubby_status chubby_op_take_number(chubby_op *op, uint64_t *number);
CHUBBY_API chubby_status chubby_op_take_data(chubby_op *op, char **data, size_t *length,
                                             chubby_metadata *metadata);
/* count is the room in metadata: 1, or a transaction's steps. */
CHUBBY_API chubby_status chubby_op_take_metadata(chubby_op *op, chubby_metadata *metadata,
                                                 size_t count);
/* In place of the last two. The optional data is for a read. */
CHUBBY_API chubby_status chubby_op_take_details(chubby_op *op, char **data, chubby_details *details,
                                                size_t count);
CHUBBY_API chubby_status chubby_op_take_names(chubby_op *op, char ***names, size_t *count);
CHUBBY_API chubby_status chubby_op_take_tree(chubby_op *op, chubby_tree **tree);
CHUBBY_API chubby_status chubby_op_take_acl(chubby_op *op, chubby_acl_lists **acl);
CHUBBY_API chubby_status chubby_op_take_requests(chubby_op *op, chubby_request **requests,
                                                 size_t *count);
CHUBBY_API chubby_status chubby_op_take_hold(chubby_op *op, chubby_hold **hold);
CHUBBY_API chubby_status chubby_op_take_handle(chubby_op *op, chubby_handle **handle);
CHUBBY_API chubby_status chubby_op_take_watcher(chubby_op *op, chubby_watcher **watcher);
CHUBBY_API chubby_status chubby_op_take_follower(chubby_op *op, chubby_follower **follower);
CHUBBY_API chubby_status chubby_op_take_ticket(chubby_op *op, chubby_ticket **ticket);
CHUBBY_API chubby_status chubby_op_take_registration(chubby_op *op,
                                                     chubby_registration **registration);
CHUBBY_API chubby_status chubby_op_take_session(chubby_op *op, chubby_session **session);

/* ---- Event loops ---- */

#ifdef _WIN32
typedef void *chubby_descriptor; /* the HANDLE of a manual-reset event */
#else
typedef int chubby_descriptor;
#endif

typedef enum chubby_notice_kind {
    CHUBBY_NOTICE_OP = 1,    /* op is done: take its result */
    CHUBBY_NOTICE_WATCH = 2, /* chubby_watch_next(watcher, 0, ...) has an event or an error */
    CHUBBY_NOTICE_STATE = 3  /* the session entered state */
} chubby_notice_kind;

typedef struct chubby_notice {
    chubby_notice_kind kind;
    chubby_state state;
    chubby_op *op;
    chubby_watcher *watcher;
    void *tag; /* as given to chubby_op_notify() or chubby_watch_notify() */
} chubby_notice;

/* Gives the session's descriptor, which is readable exactly while chubby_drain() has notices. It
 * is close-on-exec. Only poll it: it belongs to the session, and chubby_close() closes it. */
CHUBBY_API chubby_status chubby_session_descriptor(chubby_session *session,
                                                   chubby_descriptor *descriptor);

/* Asks for one notice when the operation is done, or at once if it is. */
CHUBBY_API chubby_status chubby_op_notify(chubby_op *op, void *tag);

/* Asks for a notice when the watcher has an event, and again after each chubby_watch_next() that
 * leaves more. A watcher that you do not read sends no further notice. */
CHUBBY_API chubby_status chubby_watch_notify(chubby_watcher *watcher, void *tag);

/* Takes up to capacity notices, oldest first, waiting up to the timeout for one; with 0 it never
 * blocks. None is CHUBBY_OK with *count 0. Changes of state need no asking; the last 64 are kept.
 * Closing an operation or a watcher withdraws its notice. */
CHUBBY_API chubby_status chubby_drain(chubby_session *session, int64_t timeout_ms,
                                      chubby_notice *notices, size_t capacity, size_t *count);

/* Waits until chubby_drain() would not have to, or gives CHUBBY_TIMEOUT. It takes nothing. */
CHUBBY_API chubby_status chubby_drain_wait(chubby_session *session, int64_t timeout_ms);
CHUBBY_API chubby_status chubby_drain_wait_start(chubby_session *session, int64_t timeout_ms,
                                                 chubby_op **op);

/* A queue collects finished operations of any sessions, for a program with an event loop on each
 * thread. Its descriptor is readable exactly while it has one, and is closed with it. */
CHUBBY_API chubby_status chubby_queue_open(chubby_queue **queue, chubby_descriptor *descriptor);

/* Has the operation's notice go to the queue, in place of its session. */
CHUBBY_API chubby_status chubby_queue_add(chubby_queue *queue, chubby_op *awaited);

/* Gives the oldest finished operation, or NULL. It never blocks. */
CHUBBY_API chubby_status chubby_queue_next(chubby_queue *queue, chubby_op **finished);

CHUBBY_API chubby_status chubby_queue_close(chubby_queue *queue);

#ifdef __cplusplus
}
#endif

#endif
