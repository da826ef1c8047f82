/* The program's signals stay the program's. */
#include "check.h"

#include <dirent.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

static chubby_session *session, *other;
static volatile sig_atomic_t handled, misplaced;
static __thread char *stack_top; /* set on the main thread alone */
static int stop;

/* Notes whether it runs anywhere but on the ordinary or alternate stack of the main thread. */
static void handler(int number) {
    const char *frame = __builtin_frame_address(0);
    stack_t alternate;
    sigaltstack(NULL, &alternate);
    const int on_own_stack = frame < stack_top && frame > stack_top - (1 << 20);
    if (!stack_top || !(on_own_stack || alternate.ss_flags & SS_ONSTACK))
        misplaced = number;
    handled++;
}

static void install(int number) {
    CHECK(sigaction(number, &(struct sigaction){.sa_handler = handler}, NULL) == 0);
}

static void mask(int how, int number) {
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, number);
    pthread_sigmask(how, &set, NULL);
}

static unsigned long long blocked_on(const char *task) {
    char path[300], line[256];
    unsigned long long blocked = 0;
    snprintf(path, sizeof path, "/proc/self/task/%s/status", task);
    FILE *status = fopen(path, "r");
    while (fgets(line, sizeof line, status))
        sscanf(line, "SigBlk: %llx", &blocked);
    fclose(status);
    return blocked;
}

static void library_threads_block_signals(void) {
    const int numbers[] = {SIGHUP,  SIGINT,  SIGQUIT, SIGTERM, SIGUSR1,
                           SIGALRM, SIGCHLD, SIGPROF, SIGRTMIN};
    int threads = 0;
    DIR *tasks = opendir("/proc/self/task");
    for (struct dirent *task; (task = readdir(tasks));) {
        if (task->d_name[0] == '.' || atoi(task->d_name) == getpid())
            continue;
        threads++;
        for (size_t i = 0; i < sizeof numbers / sizeof *numbers; i++)
            CHECK(blocked_on(task->d_name) >> (numbers[i] - 1) & 1);
    }
    closedir(tasks);
    CHECK(threads > 0);
}

static void a_signalfd_gets_sigchld(void) {
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGCHLD);
    mask(SIG_BLOCK, SIGCHLD);
    const int fd = signalfd(-1, &set, 0);
    put(session, "/blocked", "a call leaves the caller's mask as it was");
    const pid_t child = fork();
    if (child == 0)
        _exit(0);
    CHECK(waitpid(child, NULL, 0) == child);
    struct signalfd_siginfo info;
    CHECK(read(fd, &info, sizeof info) > 0 && info.ssi_pid == (uint32_t)child);
    close(fd);
    mask(SIG_UNBLOCK, SIGCHLD);
}

static void send_signal(void) {
    static const int numbers[] = {SIGUSR1, SIGUSR2, SIGCHLD};
    static unsigned sent;
    kill(getpid(), numbers[sent++ % 3]);
    usleep(20);
}

/* Signals the main thread while it waits for the hold's lock, and goes on after the grant. */
static void *send_signals(void *hold) {
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, NULL);
    EVENTUALLY(waiters(other, "/signalled") == 1);
    while (handled < 100)
        send_signal();
    OK(chubby_hold_release(hold, 0));
    while (!__atomic_load_n(&stop, __ATOMIC_SEQ_CST))
        send_signal();
    return NULL;
}

static void calls_survive_a_storm_of_signals(void) {
    chubby_hold *hold = acquire(other, "/signalled");
    const pthread_t sender = spawn(send_signals, hold);
    hold = acquire(session, "/signalled");
    for (const int enough = handled + 2000; handled < enough;)
        CHECK(chubby_hold_valid(hold) && exists(session, "/blocked"));
    __atomic_store_n(&stop, 1, __ATOMIC_SEQ_CST);
    join(sender);
    CHECK(!misplaced);
}

static void sleep_past_the_lease(int number) {
    sleep_ms(3500);
    handled = -number;
}

static void *interrupt_the_waiter(void *thread) {
    EVENTUALLY(waiters(other, "/slow") == 1);
    pthread_kill(*(pthread_t *)thread, SIGALRM);
    EVENTUALLY(handled == -SIGALRM);
    OK(chubby_close(other));
    return NULL;
}

static void a_slow_handler_costs_no_lease(void) {
    chubby_session *brief = connect_with(3000, 0);
    chubby_hold *hold = acquire(brief, "/kept");
    acquire(other, "/slow");
    signal(SIGALRM, sleep_past_the_lease);
    pthread_t self = pthread_self();
    const pthread_t thread = spawn(interrupt_the_waiter, &self);
    acquire(brief, "/slow");
    join(thread);
    OK(chubby_hold_wait_valid(hold, PATIENCE_MS));
    OK(chubby_close(brief));
}

int main(void) {
    stack_top = __builtin_frame_address(0);
    install(SIGUSR1);
    session = new_session();
    other = new_session();
    library_threads_block_signals();
    a_signalfd_gets_sigchld();
    install(SIGUSR2);
    install(SIGCHLD);
    calls_survive_a_storm_of_signals();
    a_slow_handler_costs_no_lease();
    OK(chubby_close(session));
    return 0;
}
