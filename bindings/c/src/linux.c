/* Keeping a Go runtime inside a Linux program that has signals and forks of its own. */
#define _GNU_SOURCE
#include "internal.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/futex.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

typedef chubby_status (*entry_point)(struct call *);

/* ---- Starting Go ---- */

/* rules.mk exposes these two symbols of the Go runtime, and takes the first off the list of
 * constructors: a program that has not connected has no Go thread and can fork freely. */
void go_runtime_main(int argc, uintptr_t *argv);
extern struct go_signal {
    int32_t flags;
    const char *name;
    size_t name_length;
} go_signal_table[];

/* Go's threads keep the signal mask that Go starts under, but for the signals that its table marks
 * as always unblocked. That mark is the one flag that SIGSEGV and SIGCHLD share. Left on, it would
 * steal SIGCHLD from a signalfd and run the program's handlers on a goroutine's small stack. */
static void leave_signals_to_the_program(void) {
    const int32_t unblock = go_signal_table[SIGSEGV].flags & go_signal_table[SIGCHLD].flags;
    go_signal_table[SIGCHLD].flags &= ~unblock;
    go_signal_table[SIGPROF].flags &= ~unblock;
    go_signal_table[SIGRTMIN].flags &= ~unblock;
}

/* Every signal but those that Go needs: faults, and SIGURG, with which it preempts. */
static sigset_t program_signals;

static void find_program_signals(void) {
    static const int needed[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGSYS, SIGURG};
    sigfillset(&program_signals);
    for (size_t i = 0; i < sizeof needed / sizeof *needed; i++)
        sigdelset(&program_signals, needed[i]);
}

/* Go expects the vector that a process starts with: arguments, environment, auxiliary values. The
 * real one may have been overwritten by now, and its GODEBUG and the like are meant for others. */
static void start_go(void) {
    static const unsigned long auxiliary[] = {AT_PAGESZ, AT_HWCAP, AT_SECURE, AT_SYSINFO_EHDR};
    enum { AUXILIARY = sizeof auxiliary / sizeof *auxiliary, FIRST = 3 };
    static uintptr_t vector[FIRST + 2 * (AUXILIARY + 1)];
    vector[0] = (uintptr_t) "libchubby";
    for (size_t i = 0; i < AUXILIARY; i++) {
        vector[FIRST + 2 * i] = auxiliary[i];
        vector[FIRST + 2 * i + 1] = getauxval(auxiliary[i]);
    }
    leave_signals_to_the_program();
    sigset_t all, saved;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &saved);
    go_runtime_main(1, vector);
    pthread_sigmask(SIG_SETMASK, &saved, NULL);
}

/* Gives the entry to the runtime in this copy of the library, or NULL for another version's. */
entry_point chubby_private_runtime(const char *version);
entry_point chubby_private_runtime(const char *version) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    if (strcmp(version, CHUBBY_VERSION) != 0)
        return NULL;
    pthread_once(&once, start_go);
    return chubby_go_call;
}

/* ---- Fork ---- */

static pthread_mutex_t starting = PTHREAD_MUTEX_INITIALIZER;
static entry_point entry; /* NULL until this process has a runtime */
static unsigned epoch = 1;
static pthread_key_t detail_key;

static void before_fork(void) { pthread_mutex_lock(&starting); }
static void in_parent(void) { pthread_mutex_unlock(&starting); }

/* The runtime's threads did not come along, so it must never be entered again. */
static void in_child(void) {
    if (entry)
        epoch++;
    entry = NULL;
    pthread_mutex_unlock(&starting);
}

#ifdef CHUBBY_STATIC

static void find_library(void) {}

static chubby_status load_copy(entry_point *loaded) {
    (void)loaded;
    return fail(CHUBBY_FORKED, "with the static libchubby, the child of a process that has "
                               "connected cannot connect; fork first, or link libchubby.so");
}

#else

static char library_path[PATH_MAX];

/* Runs at load time, before the program can change its directory. */
static void find_library(void) {
    Dl_info info;
    if (!dladdr(library_path, &info) || !realpath(info.dli_fname, library_path))
        library_path[0] = '\0';
}

static int copy_file(const char *path, int to) {
    const int from = open(path, O_RDONLY | O_CLOEXEC);
    if (from < 0)
        return -1;
    ssize_t sent;
    do
        sent = sendfile(to, from, NULL, INT_MAX);
    while (sent > 0 || (sent < 0 && errno == EINTR));
    close(from);
    return (int)sent;
}

/* The loader knows libraries by name, so each epoch spells the descriptor's name differently. */
static void *open_copy(int fd) {
    char slashes[UCHAR_MAX + 1] = {0}, name[sizeof slashes + 32];
    memset(slashes, '/', epoch);
    snprintf(name, sizeof name, "/proc/self/fd%s%d", slashes, fd);
    return dlopen(name, RTLD_NOW | RTLD_LOCAL);
}

static chubby_status cannot_copy(const char *why) {
    return fail(CHUBBY_FORKED, "cannot load %s again for this forked process: %s", library_path,
                why);
}

/* A private copy of the library has a runtime that has never run. */
static chubby_status load_copy(entry_point *loaded) {
    if (epoch > UCHAR_MAX)
        return cannot_copy("too many generations of processes");
    const int fd = memfd_create("libchubby", MFD_CLOEXEC);
    if (fd < 0)
        return cannot_copy(strerror(errno));
    const int error = copy_file(library_path, fd) < 0 ? errno : 0;
    void *copy = error ? NULL : open_copy(fd);
    close(fd);
    if (!copy)
        return cannot_copy(error ? strerror(error) : dlerror());
    entry_point (*runtime)(const char *);
    *(void **)&runtime = dlsym(copy, "chubby_private_runtime");
    *loaded = runtime ? runtime(CHUBBY_VERSION) : NULL;
    return *loaded ? CHUBBY_OK : cannot_copy("it was upgraded; restart the program");
}

#endif

/* The priority puts it before the constructors of a program that links the static library. */
__attribute__((constructor(101))) static void on_load(void) {
    find_library();
    find_program_signals();
    pthread_key_create(&detail_key, free);
    pthread_atfork(before_fork, in_parent, in_child);
}

chubby_status runtime_start(void) {
    chubby_status status = CHUBBY_OK;
    pthread_mutex_lock(&starting);
    entry_point started = entry;
    if (!started && epoch == 1)
        started = chubby_private_runtime(CHUBBY_VERSION);
    else if (!started)
        status = load_copy(&started);
    __atomic_store_n(&entry, started, __ATOMIC_RELEASE);
    pthread_mutex_unlock(&starting);
    return status;
}

unsigned runtime_number(void) { return epoch; }

/* In Go the thread is on a goroutine's stack, which a handler without SA_ONSTACK would overrun. */
chubby_status runtime_call(struct call *call) {
    const entry_point go = __atomic_load_n(&entry, __ATOMIC_ACQUIRE);
    if (!go)
        return fail(CHUBBY_INVALID_ARGUMENT, "the handle is not one of libchubby's");
    sigset_t saved;
    pthread_sigmask(SIG_SETMASK, &program_signals, &saved);
    const chubby_status status = go(call);
    pthread_sigmask(SIG_SETMASK, &saved, NULL);
    return status;
}

/* ---- The rest of the platform ---- */

/* A set-user-ID program must not let its caller choose the cell. */
char *const *program_environment(void) {
    static char *const empty[] = {NULL};
    return environ && !getauxval(AT_SECURE) ? environ : empty;
}

const char *get_detail(void) { return pthread_getspecific(detail_key); }

void set_detail(char *detail) {
    free(pthread_getspecific(detail_key));
    pthread_setspecific(detail_key, detail);
}

enum { NS_PER_S = 1000000000 };

int64_t monotonic_ns(void) {
    struct timespec now;
    if (clock_gettime(CLOCK_MONOTONIC, &now) != 0)
        return 0;
    return (int64_t)now.tv_sec * NS_PER_S + now.tv_nsec;
}

int sleep_on(uint32_t *word, int64_t ns) {
    const struct timespec limit = {.tv_sec = ns / NS_PER_S, .tv_nsec = ns % NS_PER_S};
    return syscall(SYS_futex, word, FUTEX_WAIT_PRIVATE, 0, &limit) != 0 && errno == ETIMEDOUT;
}
