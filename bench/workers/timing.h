/* The arguments and the timing loop of the C workers, as bench/job.go describes them. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

static const char *op, *address, *path;
static size_t size;
static long batch;
static double seconds;

static void require(int ok, const char *problem) {
    if (!ok) {
        fprintf(stderr, "%s\n", problem);
        exit(1);
    }
}

static void parse(int argc, char **argv) {
    require(argc == 7, "usage: OP ADDRESS PATH SIZE BATCH SECONDS");
    op = argv[1], address = argv[2], path = argv[3];
    size = strtoul(argv[4], NULL, 10), batch = atol(argv[5]), seconds = atof(argv[6]);
}

static double now(void) {
    struct timespec t;
    clock_gettime(CLOCK_MONOTONIC, &t);
    return (double)t.tv_sec + (double)t.tv_nsec / 1e9;
}

static double time_batch(void (*call)(void)) {
    double began = now();
    for (long i = 0; i < batch; i++) call();
    return (now() - began) / (double)batch;
}

static void repeat(void (*call)(void)) {
    time_batch(call);
    double end = now() + seconds;
    do printf("%.0f\n", time_batch(call) * 1e9);
    while (now() < end);
}
