/* Starts the Go runtime by hand, through two of its private symbols that rules.mk exposes.
 * docs/internals.md lists what this relies on. */
#define _GNU_SOURCE
#include "internal.h"

#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/auxv.h>

/* Go's own constructor. If it ran when the library is loaded, a program that forked before its
 * first connect would leave the child with a dead runtime. */
void go_runtime_main(int argc, uintptr_t *argv);

/* runtime.sigtable, by signal number. */
extern struct go_signal {
    int32_t flags;
    const char *name;
    size_t name_length;
} go_signal_table[];

/* The kernel's third real-time signal, which is glibc's SIGRTMIN. */
enum { FIRST_FREE_REAL_TIME_SIGNAL = 34 };

/* The entries of the table that are read or written, as Go has them. */
static const struct {
    int number;
    const char *name;
    int unblocked; /* Go unblocks it on its threads */
    int programs;  /* but it is the program's, and must stay blocked there */
} known_signals[] = {
    {SIGINT, "SIGINT: interrupt", 0, 1},
    {SIGSEGV, "SIGSEGV: segmentation violation", 1, 0},
    {SIGCHLD, "SIGCHLD: child status has changed", 1, 1},
    {SIGPROF, "SIGPROF: profiling alarm clock", 1, 1},
    {FIRST_FREE_REAL_TIME_SIGNAL, "signal 34", 1, 1},
};
enum { KNOWN_SIGNALS = sizeof known_signals / sizeof *known_signals };

/* Returns the flag that makes Go unblock a signal, or 0 if the table is not as we know it. */
static int32_t find_unblock_flag(void) {
    /* In another layout a name would be a wild pointer, so none is followed until all of the
     * lengths have been found in their places. */
    for (size_t i = 0; i < KNOWN_SIGNALS; i++)
        if (go_signal_table[known_signals[i].number].name_length != strlen(known_signals[i].name))
            return 0;
    /* These two entries should have that one flag in common. */
    const int32_t flag = go_signal_table[SIGSEGV].flags & go_signal_table[SIGCHLD].flags;
    for (size_t i = 0; i < KNOWN_SIGNALS; i++) {
        const struct go_signal *entry = &go_signal_table[known_signals[i].number];
        if (((entry->flags & flag) != 0) != known_signals[i].unblocked ||
            memcmp(entry->name, known_signals[i].name, entry->name_length) != 0)
            return 0;
    }
    return __builtin_popcount((unsigned)flag) == 1 ? flag : 0;
}

/* Go's threads keep the signal mask that Go starts under, except that they unblock the signals
 * with this flag. One of them could then take SIGCHLD from the program's signalfd, or run the
 * program's handler on a goroutine's small stack. */
static void leave_signals_to_the_program(int32_t unblock_flag) {
    for (size_t i = 0; i < KNOWN_SIGNALS; i++)
        if (known_signals[i].programs)
            go_signal_table[known_signals[i].number].flags &= ~unblock_flag;
}

/* Go expects the vector that a process starts with: arguments, environment, auxiliary values. It
 * gets a made-up one. The program may have overwritten the real one by now, and variables such as
 * GODEBUG in it are not meant for a library. */
static void run_go_constructor(void) {
    static const unsigned long auxiliary[] = {AT_PAGESZ, AT_HWCAP, AT_SECURE, AT_SYSINFO_EHDR};
    enum { AUXILIARY = sizeof auxiliary / sizeof *auxiliary, FIRST = 3 };
    static uintptr_t vector[FIRST + 2 * (AUXILIARY + 1)];
    vector[0] = (uintptr_t) "libchubby"; /* NULLs then end the arguments and the environment */
    for (size_t i = 0; i < AUXILIARY; i++) {
        vector[FIRST + 2 * i] = auxiliary[i];
        vector[FIRST + 2 * i + 1] = getauxval(auxiliary[i]);
    }
    sigset_t all, saved;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &saved);
    go_runtime_main(1, vector);
    pthread_sigmask(SIG_SETMASK, &saved, NULL);
}

static entry_point started; /* stays NULL if the signal table is not known */

static void start_once(void) {
    const int32_t unblock_flag = find_unblock_flag();
    if (unblock_flag != 0) {
        leave_signals_to_the_program(unblock_flag);
        run_go_constructor();
        started = chubby_go_call;
    }
}

static entry_point entry_into_go(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start_once);
    return started;
}

chubby_status start_go(entry_point *entry) {
    if ((*entry = entry_into_go()) == NULL)
        return fail(CHUBBY_INTERNAL, "libchubby was built with a version of Go whose signal table "
                                     "it does not know; build it with the version in its go.mod");
    return CHUBBY_OK;
}

entry_point chubby_private_runtime(const char *version) {
    return strcmp(version, CHUBBY_VERSION CHUBBY_LAYOUT) == 0 ? entry_into_go() : NULL;
}
