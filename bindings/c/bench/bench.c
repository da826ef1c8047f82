/* Times the common calls from one thread, on the cell that the environment names. It works under
 * /bench-c, and deletes that afterwards. */
#include <chubby.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#define FILE_PATH "/bench-c/file"

enum { SAMPLES = 2000 };

static chubby_session *cached, *uncached;
static chubby_hold *held;
static char contents[100];

static void must(chubby_status status) {
    if (status != CHUBBY_OK) {
        fprintf(stderr, "bench: %s\n", chubby_error_detail());
        exit(1);
    }
}

static void read_from(chubby_session *session) {
    char *data;
    must(chubby_read(session, FILE_PATH, 0, &data, NULL, NULL));
    chubby_free(data);
}

static void read_hit(void) { read_from(cached); }
static void read_miss(void) { read_from(uncached); }

static void read_into_buffer(void) {
    chubby_metadata metadata;
    if (chubby_read_cached(cached, FILE_PATH, contents, sizeof contents, &metadata) != CHUBBY_OK)
        read_hit();
}

static void hold_valid(void) {
    if (!chubby_hold_valid(held))
        must(CHUBBY_LOCK_LOST);
}

/* What a blocking call costs beyond the cell's work: two hand-offs between threads. */
static void empty_operation(void) { must(chubby_hold_wait_valid(held, 0)); }

static void write_file(void) {
    must(chubby_write(uncached, FILE_PATH, contents, sizeof contents, NULL, 0, NULL));
}

static void lock_cycle(void) {
    chubby_hold *hold;
    must(chubby_lock_acquire(uncached, "/bench-c/lock", NULL, CHUBBY_FOREVER, &hold));
    must(chubby_hold_release(hold, 0));
}

static double now_us(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e6 + (double)now.tv_nsec / 1e3;
}

static int ascending(const void *a, const void *b) {
    const double x = *(const double *)a, y = *(const double *)b;
    return (x > y) - (x < y);
}

/* Each sample is the mean of a batch, so that the clock's own cost does not count. */
static void measure(const char *name, void (*call)(void), int batch) {
    static double samples_us[SAMPLES];
    for (int i = 0; i < SAMPLES; i++) {
        const double start_us = now_us();
        for (int j = 0; j < batch; j++)
            call();
        samples_us[i] = (now_us() - start_us) / batch;
    }
    qsort(samples_us, SAMPLES, sizeof *samples_us, ascending);
    printf("%-26s %10.3f %10.3f\n", name, samples_us[SAMPLES / 2], samples_us[SAMPLES * 99 / 100]);
}

int main(void) {
    chubby_connect_options options = CHUBBY_CONNECT_OPTIONS_INIT;
    must(chubby_connect(&options, 0, &cached));
    options.flags = CHUBBY_NO_CACHE;
    must(chubby_connect(&options, 0, &uncached));
    must(chubby_lock_acquire(cached, "/bench-c/held", NULL, 0, &held));

    printf("%-26s %10s %10s\n", "microseconds", "median", "p99");
    measure("write", write_file, 1);
    measure("lock and release", lock_cycle, 1);
    measure("read, not cached", read_miss, 1);
    measure("empty operation", empty_operation, 1);
    measure("read, cached", read_hit, 100);
    measure("read, cached, own buffer", read_into_buffer, 100);
    measure("hold_valid", hold_valid, 100);

    chubby_change_options recursive = CHUBBY_CHANGE_OPTIONS_INIT;
    recursive.flags = CHUBBY_RECURSIVE;
    must(chubby_delete(cached, "/bench-c", &recursive, 0));
    must(chubby_close(uncached));
    must(chubby_close(cached));
    return 0;
}
