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

/* ---- Signals ---- */

/* Every signal but those that Go needs: faults, and SIGURG, with which it preempts. */
static sigset_t program_signals;

static void find_program_signals(void) {
    static const int needed[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGSYS, SIGURG};
    sigfillset(&program_signals);
    for (size_t i = 0; i < sizeof needed / sizeof *needed; i++)
        sigdelset(&program_signals, needed[i]);
}

/* ---- Fork ---- */

static pthread_mutex_t starting = PTHREAD_MUTEX_INITIALIZER;
static entry_point entry;   /* NULL until this process has a runtime */
static unsigned number = 1; /* see runtime_number */
static pthread_key_t detail_key;

static pthread_mutex_t clients = PTHREAD_MUTEX_INITIALIZER;

void lock_clients(void) { pthread_mutex_lock(&clients); }
void unlock_clients(void) { pthread_mutex_unlock(&clients); }

static void before_fork(void) {
    lock_clients();
    pthread_mutex_lock(&starting);
}

static void after_fork(void) {
    pthread_mutex_unlock(&starting);
    unlock_clients();
}

/* fork copies only the calling thread. The runtime's own threads are missing in the child, so a
 * call into it would hang. */
static void in_child(void) {
    if (entry)
        number++;
    entry = NULL;
    after_fork();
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

/* A grandchild may get the same descriptor as the child did, and for a name that it has seen dlopen
 * would return the child's copy. So each runtime spells the name with another number of slashes. */
static void *open_copy(int fd) {
    char slashes[UCHAR_MAX + 1] = {0}, name[sizeof slashes + 32];
    memset(slashes, '/', number);
    snprintf(name, sizeof name, "/proc/self/fd%s%d", slashes, fd);
    return dlopen(name, RTLD_NOW | RTLD_LOCAL);
}

static chubby_status cannot_copy(const char *why) {
    return fail(CHUBBY_FORKED, "cannot load %s again for this forked process: %s", library_path,
                why);
}

/* Go cannot be started twice. So a forked child loads a private copy of the library, whose runtime
 * has never run. */
static chubby_status load_copy(entry_point *loaded) {
    if (number > UCHAR_MAX)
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
    *loaded = runtime ? runtime(CHUBBY_VERSION CHUBBY_LAYOUT) : NULL;
    return *loaded ? CHUBBY_OK : cannot_copy("it was upgraded; restart the program");
}

#endif

/* The priority puts it before the constructors of a program that links the static library. */
__attribute__((constructor(101))) static void on_load(void) {
    find_library();
    find_program_signals();
    pthread_key_create(&detail_key, free);
    pthread_atfork(before_fork, after_fork, in_child);
}

chubby_status runtime_start(void) {
    chubby_status status = CHUBBY_OK;
    pthread_mutex_lock(&starting);
    entry_point started = entry;
    if (!started)
        status = number == 1 ? start_go(&started) : load_copy(&started);
    __atomic_store_n(&entry, started, __ATOMIC_RELEASE);
    pthread_mutex_unlock(&starting);
    return status;
}

unsigned runtime_number(void) { return number; }

/* In Go the thread runs on a goroutine's small stack. If a signal came then, a handler that lacks
 * SA_ONSTACK would overrun it. So the program's signals wait until the call returns. */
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
